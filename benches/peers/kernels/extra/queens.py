"""The ways to place n queens, by backtracking over bit masks."""

import numpy as np
from numba import njit, prange
from numpy.random import Generator

GROUP = "loops"
SIZES = {"tiny": (6,), "small": (9,), "large": (13,)}


def inputs(rng: Generator, n: int) -> tuple:
    return (n,)


def reference(n: int) -> int:
    return {6: 4, 9: 352, 13: 73_712}[n]


@njit
def place(board: int, columns: int, left: int, right: int) -> int:
    if columns == board:
        return 1
    ways, free = 0, board & ~(columns | left | right)
    while free:
        bit = free & -free
        free -= bit
        ways += place(board, columns | bit, (left | bit) << 1, (right | bit) >> 1)
    return ways


def numba_recursive(n: int) -> int:
    ways = 0
    for index in prange(n):
        bit = 1 << np.int64(index)
        ways += place((1 << n) - 1, int(bit), int(bit << 1), int(bit >> 1))
    return ways
