"""The distance of each vertex of a graph from the first, by breadth-first search."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

GROUP = "loops"
SIZES = {"tiny": (12,), "small": (8000,), "large": (250_000,)}


def inputs(rng: Generator, n: int) -> tuple:
    starts = np.append(0, rng.integers(2, 11, n).cumsum())
    return starts, rng.integers(0, n, starts[-1])


def numpy_plain(starts: NDArray, neighbours: NDArray) -> NDArray:
    n = len(starts) - 1
    graph = csr_array((np.ones(len(neighbours)), neighbours, starts), shape=(n, n))
    return np.nan_to_num(dijkstra(graph, indices=0, unweighted=True), posinf=-1).astype(np.int64)


def numba_loops(starts: NDArray, neighbours: NDArray) -> NDArray:
    distance, queue = np.full(len(starts) - 1, -1), np.empty(len(starts) - 1, np.int64)
    distance[0] = queue[0] = 0
    head, tail = 0, 1
    while head < tail:
        vertex = queue[head]
        head += 1
        for k in range(np.uint64(starts[vertex]), np.uint64(starts[vertex + 1])):
            other = np.uint64(neighbours[k])
            if distance[other] < 0:
                distance[other], queue[tail] = distance[vertex] + 1, other
                tail += 1
    return distance
