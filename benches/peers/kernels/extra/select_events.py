"""The momenta of the particles that pass a cut: a filter whose result is summarized."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from numba import prange
from numpy.random import Generator
from numpy.typing import NDArray

GROUP = "array"
ORDER_FREE = True
SIZES = {"tiny": (29,), "small": (40_000,), "large": (8_000_000,)}


def inputs(rng: Generator, n: int) -> tuple:
    return rng.normal(size=n), rng.normal(size=n), rng.choice([-1, 1], n), 0.8


def numpy_plain(px: NDArray, py: NDArray, charge: NDArray, cut: float) -> tuple:
    momentum = np.sqrt(px**2 + py**2)
    kept = momentum.compress((momentum > cut) & (charge > 0))
    return len(kept), kept.mean(), kept.max()


def numba_loops(px: NDArray, py: NDArray, charge: NDArray, cut: float) -> tuple:
    kept, total, top = 0, 0.0, 0.0
    for i in prange(len(px)):
        momentum = np.sqrt(px[i] ** 2 + py[i] ** 2)
        passes = (momentum > cut) & (charge[i] > 0)
        kept += passes
        total += momentum * passes
        top = max(top, momentum * passes)
    return kept, total / kept, top


def jax_plain(px: Array, py: Array, charge: Array, cut: Array) -> tuple:
    momentum = jnp.sqrt(px**2 + py**2)
    passes = (momentum > cut) & (charge > 0)
    return passes.sum(), momentum.mean(where=passes), momentum.max(where=passes, initial=0.0)
