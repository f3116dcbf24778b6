"""Steps of conjugate gradients on a tridiagonal system whose matrix is never stored."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numba import prange
from numpy.random import Generator
from numpy.typing import NDArray

GROUP = "array"
ORDER_FREE = True
SIZES = {"tiny": (11, 4), "small": (4000, 30), "large": (400_000, 30)}


def inputs(rng: Generator, n: int, steps: int) -> tuple:
    return rng.uniform(2.05, 2.5, n), rng.normal(size=n), steps


def numpy_plain(diagonal: NDArray, b: NDArray, steps: int) -> NDArray:
    x, r, p, error = np.zeros_like(b), b.copy(), b.copy(), b @ b
    for _ in range(steps):
        q = diagonal * p
        q[1:] -= p[:-1]
        q[:-1] -= p[1:]
        alpha = error / (p @ q)
        x += alpha * p
        r -= alpha * q
        last, error = error, r @ r
        p *= error / last
        p += r
    return x


def numba_loops(diagonal: NDArray, b: NDArray, steps: int) -> NDArray:
    n = len(b)
    x, r, q, padded = np.zeros(n), b.copy(), np.empty(n), np.zeros(n + 2)
    padded[1:-1] = b
    last = (b * b).sum()
    for _ in range(steps):
        curvature, error = 0.0, 0.0
        for i in prange(n):
            q[i] = diagonal[i] * padded[i + 1] - padded[i] - padded[i + 2]
            curvature += padded[i + 1] * q[i]
        alpha = last / curvature
        for i in prange(n):
            r[i] -= alpha * q[i]
            error += r[i] * r[i]
        beta, last = error / last, error
        for i in prange(n):
            x[i] += alpha * padded[i + 1]
            padded[i + 1] = r[i] + beta * padded[i + 1]
    return x


def jax_plain(diagonal: Array, b: Array, steps: int) -> Array:
    def step(_: Array, state: tuple) -> tuple:
        x, r, p, last = state
        q = diagonal * p - jnp.pad(p[:-1], (1, 0)) - jnp.pad(p[1:], (0, 1))
        alpha = last / (p @ q)
        r = r - alpha * q
        error = r @ r
        return x + alpha * p, r, r + error / last * p, error

    return lax.fori_loop(0, steps, step, (jnp.zeros_like(b), b, b, b @ b))[0]
