"""The most value that fits in a knapsack, by dynamic programming in one row."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.random import Generator
from numpy.typing import NDArray

GROUP = "loops"
SIZES = {"tiny": (6, 40), "small": (100, 4000), "large": (1500, 40_000)}


def inputs(rng: Generator, n: int, capacity: int) -> tuple:
    return rng.integers(1, capacity // 4, n), rng.integers(1, 1000, n), capacity


def numpy_plain(weights: NDArray, values: NDArray, capacity: int) -> int:
    best = np.zeros(capacity + 1, np.int64)
    for weight, value in zip(weights, values, strict=True):
        np.maximum(best[weight:], best[:-weight] + value, out=best[weight:])
    return best[capacity]


def numba_loops(weights: NDArray, values: NDArray, capacity: int) -> int:
    best = np.zeros(capacity + 1, np.int64)
    for item in range(len(weights)):
        weight, value = weights[item], values[item]
        for room in range(capacity, weight - 1, -1):  # Unsigned indices skip the wrap-around test.
            best[np.uint64(room)] = max(best[np.uint64(room)], best[np.uint64(room - weight)] + value)
    return best[capacity]


def jax_plain(weights: Array, values: Array, capacity: int) -> Array:
    def add(best: Array, item: tuple) -> tuple:
        weight, value = item
        taken = jnp.where(jnp.arange(capacity + 1) >= weight, jnp.roll(best, weight) + value, 0)
        return jnp.maximum(best, taken), None

    return lax.scan(add, jnp.zeros(capacity + 1, jnp.int64), (weights, values))[0][capacity]
