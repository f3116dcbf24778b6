"""A Gaussian kernel density estimate at each point of a grid."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array
from numba import prange
from numpy.random import Generator
from numpy.typing import NDArray

GROUP = "array"
ORDER_FREE = True
SIZES = {"tiny": (13, 5), "small": (1000, 100), "large": (20_000, 1000)}


def inputs(rng: Generator, n: int, m: int) -> tuple:
    return rng.normal(size=n), np.linspace(-3.0, 3.0, m), 0.3


def numpy_plain(samples: NDArray, grid: NDArray, width: float) -> NDArray:
    z = (grid[:, None] - samples) / width
    z *= z
    z *= -0.5
    return np.exp(z, out=z).mean(axis=1) / (width * np.sqrt(2.0 * np.pi))


def numba_loops(samples: NDArray, grid: NDArray, width: float) -> NDArray:
    out = np.empty_like(grid)
    for i in prange(len(grid)):
        total = 0.0
        for j in range(len(samples)):
            total += np.exp(-0.5 * ((grid[i] - samples[j]) / width) ** 2)
        out[i] = total / len(samples) / (width * np.sqrt(2.0 * np.pi))
    return out


def jax_plain(samples: Array, grid: Array, width: Array) -> Array:
    return jnp.exp(-0.5 * ((grid[:, None] - samples) / width) ** 2).mean(axis=1) / (width * math.sqrt(2.0 * math.pi))
