"""The mean, variance, minimum and maximum of one vector."""

from jax import Array
from numba import prange
from numpy.random import Generator
from numpy.typing import NDArray

GROUP = "array"
ORDER_FREE = True
SIZES = {"tiny": (13,), "small": (200_000,), "large": (40_000_000,)}


def inputs(rng: Generator, n: int) -> tuple:
    return (rng.uniform(1.0, 3.0, n),)


def numpy_plain(x: NDArray) -> tuple:
    mean = x.mean()
    centered = x - mean
    return mean, centered @ centered / len(x), x.min(), x.max()


def numba_loops(x: NDArray) -> tuple:
    total, low, high = 0.0, x[0], x[0]
    for i in prange(len(x)):
        total += x[i]
        low = min(low, x[i])
        high = max(high, x[i])
    mean, squares = total / len(x), 0.0
    for i in prange(len(x)):
        squares += (x[i] - mean) ** 2
    return mean, squares / len(x), low, high


def jax_plain(x: Array) -> tuple:
    mean = x.mean()
    return mean, ((x - mean) ** 2).mean(), x.min(), x.max()
