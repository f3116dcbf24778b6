"""Doubly recursive Fibonacci: the cost of a call."""

from numba import njit
from numpy.random import Generator

GROUP = "loops"
SIZES = {"tiny": (10,), "small": (26,), "large": (37,)}


def inputs(rng: Generator, n: int) -> tuple:
    return (n,)


def reference(n: int) -> int:
    return round(((1 + 5**0.5) / 2) ** n / 5**0.5)


@njit
def fib(n: int) -> int:
    return n if n < 2 else fib(n - 1) + fib(n - 2)


def numba_recursive(n: int) -> int:
    return fib(n)
