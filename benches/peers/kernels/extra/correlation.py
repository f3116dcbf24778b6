"""The correlation matrix of a table's columns."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from numba import prange
from numpy.random import Generator
from numpy.typing import NDArray

GROUP = "array"
ORDER_FREE = True
SIZES = {"tiny": (9, 4), "small": (1000, 40), "large": (16_000, 200)}


def inputs(rng: Generator, n: int, d: int) -> tuple:
    return (rng.normal(size=(n, d)) + rng.normal(size=(n, 1)) + rng.random(d),)


def numpy_plain(x: NDArray) -> NDArray:
    centred = x - x.mean(axis=0)
    products = centred.T @ centred
    spread = np.sqrt(np.diag(products))
    return products / np.outer(spread, spread)


def numba_loops(x: NDArray) -> NDArray:
    n, d = x.shape
    mean, centred = np.zeros(d), np.empty_like(x)
    for i in range(n):
        for j in range(d):
            mean[j] += x[i, j]
    mean /= n
    for i in prange(n):
        for j in range(d):
            centred[i, j] = x[i, j] - mean[j]
    products = centred.T @ centred
    spread = np.sqrt(np.diag(products))
    return products / np.outer(spread, spread)


def jax_plain(x: Array) -> Array:
    return jnp.corrcoef(x, rowvar=False)
