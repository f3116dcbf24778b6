"""Scaled dot-product attention, with one head."""

import math

import jax
import numpy as np
from jax import Array
from numba import prange
from numpy.random import Generator
from numpy.typing import NDArray

GROUP = "array"
ORDER_FREE = True
SIZES = {"tiny": (7, 5), "small": (160, 32), "large": (1600, 64)}


def inputs(rng: Generator, n: int, d: int) -> tuple:
    return tuple(rng.normal(size=(n, d)) for _ in range(3))


def numpy_plain(q: NDArray, k: NDArray, v: NDArray) -> NDArray:
    scores = q / np.sqrt(q.shape[1]) @ k.T
    scores -= scores.max(axis=1, keepdims=True)
    np.exp(scores, out=scores)
    return scores @ v / scores.sum(axis=1, keepdims=True)


def numba_loops(q: NDArray, k: NDArray, v: NDArray) -> NDArray:
    scores = (q / np.sqrt(q.shape[1])) @ k.T
    for i in prange(len(q)):
        row = scores[i]
        top, total = row[0], 0.0
        for j in range(len(row)):
            top = max(top, row[j])
        for j in range(len(row)):
            row[j] = np.exp(row[j] - top)
            total += row[j]
        for j in range(len(row)):
            row[j] /= total
    return scores @ v


def jax_plain(q: Array, k: Array, v: Array) -> Array:
    return jax.nn.softmax(q @ k.T / math.sqrt(q.shape[1]), axis=1) @ v
