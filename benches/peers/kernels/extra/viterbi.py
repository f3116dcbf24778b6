"""The likeliest path of a hidden Markov model, from logarithms of probabilities."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.random import Generator
from numpy.typing import NDArray

GROUP = "loops"
SIZES = {"tiny": (9, 5), "small": (400, 24), "large": (8000, 64)}
SYMBOLS = 20


def inputs(rng: Generator, steps: int, states: int) -> tuple:
    into, emits = (np.log(rng.dirichlet(np.ones(n), states)).T for n in (states, SYMBOLS))
    return into, emits, rng.integers(0, SYMBOLS, steps)


def numpy_plain(into: NDArray, emits: NDArray, seen: NDArray) -> NDArray:
    origin, states = np.zeros((len(seen), len(into)), np.int64), np.arange(len(into))
    score = emits[seen[0]]
    for t in range(1, len(seen)):
        through = score + into
        origin[t] = through.argmax(axis=1)
        score = through[states, origin[t]] + emits[seen[t]]
    path = np.full(len(seen), score.argmax())
    for t in range(len(seen) - 1, 0, -1):
        path[t - 1] = origin[t, path[t]]
    return path


def numba_loops(into: NDArray, emits: NDArray, seen: NDArray) -> NDArray:
    steps, states = len(seen), len(into)
    origin, out_of = np.zeros((steps, states), np.int64), into.T.copy()
    score, best = emits[seen[0]].copy(), np.empty(states)
    for t in range(1, steps):
        best[:] = -np.inf
        for r in range(states):
            start = score[r]
            for s in range(states):
                through = start + out_of[r, s]
                if through > best[s]:
                    best[s], origin[t, s] = through, r
        for s in range(states):
            score[s] = best[s] + emits[seen[t], s]
    path = np.full(steps, score.argmax())
    for t in range(steps - 1, 0, -1):
        path[t - 1] = origin[t, path[t]]
    return path


def jax_plain(into: Array, emits: Array, seen: Array) -> Array:
    def advance(score: Array, symbol: Array) -> tuple:
        through = score + into
        return through.max(axis=1) + emits[symbol], through.argmax(axis=1)

    score, origin = lax.scan(advance, emits[seen[0]], seen[1:])
    first, rest = lax.scan(lambda state, row: (row[state], state), score.argmax(), origin, reverse=True)
    return jnp.append(first, rest)
