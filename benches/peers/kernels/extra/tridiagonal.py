"""Many tridiagonal systems, each solved by elimination and back substitution."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numba import prange
from numpy.random import Generator
from numpy.typing import NDArray

GROUP = "loops"
SIZES = {"tiny": (3, 7), "small": (200, 100), "large": (8000, 300)}


def inputs(rng: Generator, m: int, n: int) -> tuple:
    return rng.random((m, n)), rng.uniform(2.5, 3.5, (m, n)), rng.random((m, n)), rng.normal(size=(m, n))


def numpy_plain(below: NDArray, diagonal: NDArray, above: NDArray, b: NDArray) -> NDArray:
    below, pivots, above, x = (part.T.copy() for part in (below, diagonal, above, b))
    for i in range(1, len(x)):
        factor = below[i] / pivots[i - 1]
        pivots[i] -= factor * above[i - 1]
        x[i] -= factor * x[i - 1]
    x[-1] /= pivots[-1]
    for i in range(len(x) - 2, -1, -1):
        x[i] = (x[i] - above[i] * x[i + 1]) / pivots[i]
    return x.T


def numba_loops(below: NDArray, diagonal: NDArray, above: NDArray, b: NDArray) -> NDArray:
    m, n = b.shape
    out = np.empty_like(b)
    for k in prange(m):
        x, pivots = out[k], np.empty(n)
        pivot, last = diagonal[k, 0], b[k, 0]
        pivots[0], x[0] = pivot, last
        for i in range(1, n):
            factor = below[k, i] / pivot
            pivot, last = diagonal[k, i] - factor * above[k, i - 1], b[k, i] - factor * last
            pivots[i], x[i] = pivot, last
        x[n - 1] = last = last / pivot
        for i in range(n - 2, -1, -1):
            x[i] = last = (x[i] - above[k, i] * last) / pivots[i]
    return out


def jax_plain(below: Array, diagonal: Array, above: Array, b: Array) -> Array:
    def forward(state: tuple, row: tuple) -> tuple:
        factor = row[0] / state[0]
        state = row[1] - factor * row[2], row[3] - factor * state[1]
        return state, state

    def backward(last: Array, row: tuple) -> tuple:
        x = (row[0] - row[1] * last) / row[2]
        return x, x

    zero = jnp.zeros(len(b))
    rows = below.T.at[0].set(0.0), diagonal.T, jnp.roll(above.T, 1, axis=0), b.T
    _, (pivots, x) = lax.scan(forward, (zero + 1.0, zero), rows)
    return lax.scan(backward, zero, (x, above.T, pivots), reverse=True)[1].T
