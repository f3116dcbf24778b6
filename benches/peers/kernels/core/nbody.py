"""One all-pairs gravity step. The array versions work on all bodies at once, and so keep the order of each sum."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numba import prange
from numpy.random import Generator
from numpy.typing import NDArray

GROUP = "loops"
SIZES = {"tiny": (5,), "small": (300,), "large": (7500,)}


def inputs(rng: Generator, n: int) -> tuple:
    return rng.normal(size=(n, 3)), rng.normal(size=(n, 3)), rng.random(n), 0.01


def numpy_plain(pos: NDArray, vel: NDArray, mass: NDArray, dt: float) -> tuple:
    columns = pos.T.copy()
    acc = np.zeros_like(columns)
    for p, m in zip(pos, mass, strict=True):
        d = p[:, None] - columns
        r2 = (d * d).sum(axis=0) + 0.01
        acc += d * (m / (r2 * np.sqrt(r2)))
    vel = vel + dt * acc.T
    return pos + dt * vel, vel


def numba_loops(pos: NDArray, vel: NDArray, mass: NDArray, dt: float) -> tuple:
    new_pos, new_vel = np.empty_like(pos), np.empty_like(vel)
    for i in prange(len(pos)):
        ax, ay, az = 0.0, 0.0, 0.0
        for j in range(len(pos)):
            dx, dy, dz = pos[j, 0] - pos[i, 0], pos[j, 1] - pos[i, 1], pos[j, 2] - pos[i, 2]
            r2 = dx * dx + dy * dy + dz * dz + 0.01
            pull = mass[j] / (r2 * np.sqrt(r2))
            ax += dx * pull
            ay += dy * pull
            az += dz * pull
        for k, acc in enumerate((ax, ay, az)):
            new_vel[i, k] = vel[i, k] + dt * acc
            new_pos[i, k] = pos[i, k] + dt * new_vel[i, k]
    return new_pos, new_vel


def jax_plain(pos: Array, vel: Array, mass: Array, dt: Array) -> tuple:
    columns = pos.T

    def attract(j: Array, acc: Array) -> Array:
        d = pos[j][:, None] - columns
        r2 = d[0] ** 2 + d[1] ** 2 + d[2] ** 2 + 0.01
        return acc + d * (mass[j] / (r2 * jnp.sqrt(r2)))

    vel = vel + dt * lax.fori_loop(0, len(pos), attract, jnp.zeros_like(columns)).T
    return pos + dt * vel, vel
