"""The gradient of the energy of a network of springs in the positions of its nodes."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numba import prange
from numpy.random import Generator
from numpy.typing import NDArray

GROUP = "grad"
ORDER_FREE = True
SIZES = {"tiny": (6, 13), "small": (2000, 16_000), "large": (100_000, 2_500_000)}
CHUNKS = 2


def inputs(rng: Generator, n: int, m: int) -> tuple:
    first = np.sort(rng.integers(0, n, m))
    second = (first + rng.integers(1, min(n, 500), m)) % n
    return rng.normal(size=(n, 3)), np.stack([first, second], axis=1), rng.uniform(1.0, 2.0, m)


def manual_numpy(x: NDArray, ends: NDArray, rest: NDArray) -> NDArray:
    a, b = ends.T.copy()
    apart = x.T.take(a, axis=1) - x.T.take(b, axis=1)
    length = np.sqrt((apart**2).sum(axis=0))
    apart *= 2.0 * (length - rest) / length
    return np.stack([np.bincount(a, pull, len(x)) - np.bincount(b, pull, len(x)) for pull in apart], axis=1)


reference = manual_numpy


def numba_adjoint(x: NDArray, ends: NDArray, rest: NDArray) -> NDArray:
    parts = np.zeros((CHUNKS, len(x), 3))
    for chunk in prange(CHUNKS):
        g = parts[chunk]
        for e in range(chunk * len(rest) // CHUNKS, (chunk + 1) * len(rest) // CHUNKS):
            a, b = np.uint64(ends[e, 0]), np.uint64(ends[e, 1])
            apart = x[a, 0] - x[b, 0], x[a, 1] - x[b, 1], x[a, 2] - x[b, 2]
            length = np.sqrt(apart[0] ** 2 + apart[1] ** 2 + apart[2] ** 2)
            scale = 2.0 * (length - rest[e]) / length
            for k in range(3):
                g[a, k] += scale * apart[k]
                g[b, k] -= scale * apart[k]
    return parts[0] + parts[1]


def jax_plain(x: Array, ends: Array, rest: Array) -> Array:
    return jax.grad(lambda x: ((jnp.linalg.norm(x[ends[:, 0]] - x[ends[:, 1]], axis=1) - rest) ** 2).sum())(x)
