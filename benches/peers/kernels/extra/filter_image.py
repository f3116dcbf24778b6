"""A square filter slid over an image, wherever it fits whole."""

import numpy as np
from jax import Array, lax
from numba import prange
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import ndimage

GROUP = "array"
ORDER_FREE = True
SIZES = {"tiny": (13, 3), "small": (160, 5), "large": (1600, 7)}


def inputs(rng: Generator, side: int, k: int) -> tuple:
    return rng.random((side, side)), rng.random((k, k))


def numpy_plain(image: NDArray, weights: NDArray) -> NDArray:
    edge = len(weights) // 2
    return ndimage.correlate(image, weights)[edge:-edge, edge:-edge]


def numba_loops(image: NDArray, weights: NDArray) -> NDArray:
    n, k = len(image) - len(weights) + 1, len(weights)
    out = np.empty((n, n))
    for i in prange(n):
        row = out[i]
        row[:] = 0.0
        for a in range(k):
            for b in range(k):
                weight, source = weights[a, b], image[i + a, b:]
                for j in range(n):
                    row[j] += weight * source[j]
    return out


def jax_plain(image: Array, weights: Array) -> Array:
    return lax.conv(image[None, None], weights[None, None], (1, 1), "VALID")[0, 0]


def jax_shifted(image: Array, weights: Array) -> Array:
    n, k = len(image) - len(weights) + 1, len(weights)
    return sum(weights[a, b] * image[a : a + n, b : b + n] for a in range(k) for b in range(k))
