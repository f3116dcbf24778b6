"""Linear interpolation in a table, with a binary search for each point."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from numba import prange
from numpy.random import Generator
from numpy.typing import NDArray

GROUP = "loops"
SIZES = {"tiny": (7, 19), "small": (500, 10_000), "large": (20_000, 800_000)}


def inputs(rng: Generator, n: int, m: int) -> tuple:
    xs = rng.uniform(0.5, 1.5, n).cumsum()
    return xs, rng.normal(size=n), rng.uniform(xs[0], xs[-1], m)


def numpy_plain(xs: NDArray, ys: NDArray, points: NDArray) -> NDArray:
    return np.interp(points, xs, ys)


def numba_loops(xs: NDArray, ys: NDArray, points: NDArray) -> NDArray:
    out = np.empty_like(points)
    for i in prange(len(points)):
        x, low, width = points[i], 0, len(xs) - 1
        while width > 1:
            middle = low + (width >> 1)
            low = middle if xs[np.uint64(middle)] <= x else low
            width -= width >> 1
        out[i] = ys[low] + (ys[low + 1] - ys[low]) * (x - xs[low]) / (xs[low + 1] - xs[low])
    return out


def jax_plain(xs: Array, ys: Array, points: Array) -> Array:
    return jnp.interp(points, xs, ys)
