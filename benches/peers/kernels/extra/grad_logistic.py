"""The gradient of a logistic regression's loss in its weights."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numba import prange
from numpy.random import Generator
from numpy.typing import NDArray

GROUP = "grad"
ORDER_FREE = True
SIZES = {"tiny": (11, 5), "small": (2000, 48), "large": (200_000, 100)}
CHUNKS = 8


def inputs(rng: Generator, n: int, d: int) -> tuple:
    return rng.normal(scale=d**-0.5, size=d), rng.normal(size=(n, d)), rng.choice([-1.0, 1.0], n)


def manual_numpy(w: NDArray, x: NDArray, y: NDArray) -> NDArray:
    return -y / (len(y) * (1.0 + np.exp(y * (x @ w)))) @ x


reference = manual_numpy


def numba_adjoint(w: NDArray, x: NDArray, y: NDArray) -> NDArray:
    n, d = x.shape
    parts = np.empty((CHUNKS, d))
    for chunk in prange(CHUNKS):
        g = np.zeros(d)
        for i in range(chunk * n // CHUNKS, (chunk + 1) * n // CHUNKS):
            row, z = x[i], 0.0
            for j in range(d):
                z += row[j] * w[j]
            pull = -y[i] / (n * (1.0 + np.exp(y[i] * z)))
            for j in range(d):
                g[j] += pull * row[j]
        parts[chunk] = g
    return parts.sum(axis=0)


def jax_plain(w: Array, x: Array, y: Array) -> Array:
    return jax.grad(lambda w: jnp.log1p(jnp.exp(-y * (x @ w))).mean())(w)
