"""The gradient of the extended Rosenbrock function."""

import jax
from jax import Array
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.optimize import rosen_der

GROUP = "grad"
ORDER_FREE = True
SIZES = {"tiny": (13,), "small": (250_000,), "large": (40_000_000,)}


def inputs(rng: Generator, n: int) -> tuple:
    return (rng.uniform(-2.0, 2.0, n),)


def reference(x: NDArray) -> NDArray:
    return rosen_der(x)


def jax_plain(x: Array) -> Array:
    return jax.grad(lambda x: (100.0 * (x[1:] - x[:-1] ** 2) ** 2 + (1.0 - x[:-1]) ** 2).sum())(x)
