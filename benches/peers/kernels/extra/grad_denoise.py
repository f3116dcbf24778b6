"""The gradient of an image's total variation plus its distance from a noisy one."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numba import njit, prange
from numpy.random import Generator
from numpy.typing import NDArray

GROUP = "grad"
ORDER_FREE = True
SIZES = {"tiny": (7,), "small": (180,), "large": (2400,)}
BAND = 32


def inputs(rng: Generator, n: int) -> tuple:
    return rng.random((n, n)), rng.random((n, n)), 0.2


def manual_numpy(u: NDArray, noisy: NDArray, weight: float) -> NDArray:
    down, across = u[1:, :-1] - u[:-1, :-1], u[:-1, 1:] - u[:-1, :-1]
    scale = weight / np.sqrt(down**2 + across**2 + 1e-4)
    down *= scale
    across *= scale
    g = u - noisy
    g[1:, :-1] += down
    g[:-1, 1:] += across
    g[:-1, :-1] -= down + across
    return g


reference = manual_numpy


@njit(error_model="numpy", fastmath={"contract"})
def pulls(row: NDArray, below: NDArray, weight: float, down: NDArray, across: NDArray) -> None:
    """The adjoints of one row's differences. `across` is stored one place to the right."""
    for j in range(len(row) - 1):
        a, b = below[j] - row[j], row[j + 1] - row[j]
        scale = weight / np.sqrt(a * a + b * b + 1e-4)
        down[j], across[j + 1] = scale * a, scale * b


def numba_adjoint(u: NDArray, noisy: NDArray, weight: float) -> NDArray:
    n, g = len(u), np.empty_like(u)
    for band in prange((n + BAND - 1) // BAND):
        first = band * BAND
        above, down, across = np.zeros(n), np.zeros(n), np.zeros(n + 1)
        if first > 0:
            pulls(u[first - 1], u[first], weight, above, across)
        for i in range(first, min(first + BAND, n)):
            if i < n - 1:
                pulls(u[i], u[i + 1], weight, down, across)
            else:
                down[:], across[:] = 0.0, 0.0
            for j in range(n):
                g[i, j] = u[i, j] - noisy[i, j] + above[j] - down[j] + across[j] - across[j + 1]
                above[j] = down[j]
    return g


def jax_plain(u: Array, noisy: Array, weight: Array) -> Array:
    def objective(u: Array) -> Array:
        down, across = u[1:, :-1] - u[:-1, :-1], u[:-1, 1:] - u[:-1, :-1]
        return 0.5 * ((u - noisy) ** 2).sum() + weight * jnp.sqrt(down**2 + across**2 + 1e-4).sum()

    return jax.grad(objective)(u)
