"""The gradient of a GARCH(1, 1) model's negative log-likelihood in its three parameters."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numba import njit
from numpy.random import Generator
from numpy.typing import NDArray

GROUP = "grad"
SIZES = {"tiny": (9,), "small": (30_000,), "large": (3_000_000,)}


def inputs(rng: Generator, n: int) -> tuple:
    return np.array([0.1, 0.15, 0.8]), rng.normal(size=n)


def numba_adjoint(p: NDArray, returns: NDArray) -> NDArray:
    base, shock, memory = p
    tape, variance = np.empty_like(returns), 1.0
    for t in range(len(returns)):
        tape[t] = variance
        variance = base + shock * returns[t] ** 2 + memory * variance
    w, g0, g1, g2 = 0.0, 0.0, 0.0, 0.0
    for t in range(len(returns) - 1, -1, -1):
        square, inverse = returns[t] ** 2, 1.0 / tape[t]
        g0, g1, g2 = g0 + w, g1 + w * square, g2 + w * tape[t]
        w = memory * w + 0.5 * inverse * (1.0 - square * inverse)
    return np.array([g0, g1, g2])


reference = njit(numba_adjoint)


def jax_plain(p: Array, returns: Array) -> Array:
    def loss(p: Array) -> Array:
        base, shock, memory = p
        _, variances = lax.scan(lambda v, r: (base + shock * r**2 + memory * v, v), 1.0, returns)
        return 0.5 * (jnp.log(variances) + returns**2 / variances).sum()

    return jax.grad(loss)(p)
