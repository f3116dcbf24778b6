"""The gradient of a matrix factorization's squared error, over the known entries, in both factors."""

import jax
import numpy as np
from jax import Array
from numba import prange
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.sparse import coo_array

GROUP = "grad"
ORDER_FREE = True
SIZES = {"tiny": (4, 3, 14), "small": (300, 16, 8000), "large": (3000, 32, 500_000)}
CHUNKS = 2


def inputs(rng: Generator, n: int, d: int, m: int) -> tuple:
    u, v = rng.normal(scale=d**-0.25, size=(2, n, d))
    return u, v, rng.integers(0, n, m), rng.integers(0, n, m), rng.normal(size=m)


def manual_numpy(u: NDArray, v: NDArray, users: NDArray, items: NDArray, ratings: NDArray) -> tuple:
    errors = 2.0 * (np.einsum("ek,ek->e", u[users], v[items]) - ratings)
    pulls = coo_array((errors, (users, items)), shape=(len(u), len(v)))
    return pulls @ v, pulls.T @ u


reference = manual_numpy


def numba_adjoint(u: NDArray, v: NDArray, users: NDArray, items: NDArray, ratings: NDArray) -> tuple:
    n, d = u.shape
    d_u, d_v = np.zeros((CHUNKS, n, d)), np.zeros((CHUNKS, len(v), d))
    for chunk in prange(CHUNKS):
        for e in range(chunk * len(ratings) // CHUNKS, (chunk + 1) * len(ratings) // CHUNKS):
            i, j, error = np.uint64(users[e]), np.uint64(items[e]), -ratings[e]
            for k in range(d):
                error += u[i, k] * v[j, k]
            for k in range(d):
                d_u[chunk, i, k] += 2.0 * error * v[j, k]
            for k in range(d):
                d_v[chunk, j, k] += 2.0 * error * u[i, k]
    return d_u[0] + d_u[1], d_v[0] + d_v[1]


def jax_plain(u: Array, v: Array, users: Array, items: Array, ratings: Array) -> tuple:
    def loss(u: Array, v: Array) -> Array:
        return (((u[users] * v[items]).sum(axis=1) - ratings) ** 2).sum()

    return jax.grad(loss, argnums=(0, 1))(u, v)
