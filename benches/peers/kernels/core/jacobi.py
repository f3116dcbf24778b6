"""Jacobi steps of the five-point stencil."""

import jax.numpy as jnp
from jax import Array, lax
from numba import njit, prange
from numpy.random import Generator
from numpy.typing import NDArray

GROUP = "array"
SIZES = {"tiny": (7, 3), "small": (100, 40), "large": (1000, 120)}


def inputs(rng: Generator, n: int, steps: int) -> tuple:
    return rng.random((n, n)), steps


def numpy_plain(u: NDArray, steps: int) -> NDArray:
    u = u.copy()
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return u


@njit
def sweep_row(u: NDArray, v: NDArray, i: int) -> None:
    above, row, below, out = u[i - 1], u[i], u[i + 1], v[i]
    for j in range(len(row) - 2):
        out[j + 1] = 0.25 * (above[j + 1] + below[j + 1] + row[j] + row[j + 2])


def numba_loops(start: NDArray, steps: int) -> NDArray:
    u, v = start.copy(), start.copy()
    for _ in range(steps):
        for i in prange(1, len(u) - 1):
            sweep_row(u, v, i)
        u, v = v, u
    return u


def relaxed(u: Array) -> Array:
    return 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


def jax_plain(u: Array, steps: int) -> Array:
    return lax.fori_loop(0, steps, lambda _, u: u.at[1:-1, 1:-1].set(relaxed(u)), u)


def jax_padded(u: Array, steps: int) -> Array:
    inside = jnp.pad(jnp.ones((len(u) - 2, len(u) - 2), bool), 1)
    return lax.fori_loop(0, steps, lambda _, u: jnp.where(inside, jnp.pad(relaxed(u), 1), u), u, unroll=2)
