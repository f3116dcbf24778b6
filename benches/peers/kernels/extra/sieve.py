"""The number of primes below n, by the sieve of Eratosthenes."""

import math

import numpy as np
from numpy.random import Generator

GROUP = "loops"
SIZES = {"tiny": (50,), "small": (100_000,), "large": (6_000_000,)}


def inputs(rng: Generator, n: int) -> tuple:
    return (n,)


def numpy_plain(n: int) -> int:
    prime = np.ones(n, np.bool_)
    prime[:2] = False
    for p in range(2, math.isqrt(n - 1) + 1):
        if prime[p]:
            prime[p * p :: p] = False
    return int(np.count_nonzero(prime))


def numba_loops(n: int) -> int:
    prime = np.ones(n, np.bool_)
    prime[:2] = False
    p = 2
    while p * p < n:
        if prime[p]:
            for multiple in range(p * p, n, p):
                prime[np.uint64(multiple)] = False
        p += 1
    return prime.sum()
