#!/usr/bin/env python3
"""Time each numeric built-in and operator beside NumPy, and list them worst first; README.md describes the method."""

import argparse
import os
import re
import statistics
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from measuring import MALLOC, Fault, bench_whisk, compare, execute, least_time, load_in_whisk, print_table, show_number
from scipy import special

# The side of a matrix. A vector has as many elements as a matrix.
SIDES = {"small": 32, "large": 1000}


def make_operands(side: int) -> dict[str, Any]:
    rng, n = np.random.default_rng(1), side * side
    matrix = rng.uniform(-1.0, 1.0, (side, side))
    return {
        "n": n,
        "side": side,
        "x": rng.uniform(-1.0, 1.0, n),
        "y": rng.uniform(-1.0, 1.0, n),
        "positive": rng.uniform(0.1, 10.0, n),
        "i": rng.integers(0, n, n),
        "j": rng.integers(1, 60, n),
        "mask": rng.random(n) < 0.5,
        "u": rng.normal(size=side),
        "v": rng.normal(size=side),
        "a": matrix,
        "b": rng.uniform(-1.0, 1.0, (side, side)),
        "near_one": 1.0 + 0.001 * matrix,
        "definite": matrix @ matrix.T + side * np.eye(side),
        "flags": matrix > 0.0,
        # `any` and `all` may stop early; these make them read everything.
        "falses": np.zeros((side, side), np.bool_),
        "trues": np.ones((side, side), np.bool_),
    }


def reductions(name: str, operand: str, function: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    along = {f"{name}({operand}, axis = {axis})": partial(function, axis=axis) for axis in (0, 1)}
    return {f"{name}({operand})": function, **along}


RANDOM = np.random.default_rng(2)
ELEMENT_WISE = "abs sign exp expm1 sin cos tan asin acos atan sinh cosh tanh floor ceil round isnan isinf".split()

# Each Whisk expression, and the function that does the same to its operands, taken in the order that it names them.
CASES: dict[str, Callable[..., Any]] = {
    **{f"{name}(x)": getattr(np, name) for name in ELEMENT_WISE},
    **{f"{name}(positive)": getattr(np, name) for name in ("sqrt", "log", "log1p", "log2", "log10")},
    "erf(x)": special.erf,
    "lgamma(positive)": special.gammaln,
    "polygamma(0, positive)": special.digamma,
    "polygamma(1, positive)": partial(special.zeta, 2.0),
    "atan2(x, y)": np.atan2,
    "xor(i, j)": np.bitwise_xor,
    "clamp(x, -0.5, 0.5)": lambda x: x.clip(-0.5, 0.5),
    "min(x, y)": np.minimum,
    "max(x, y)": np.maximum,
    "where(mask, x, y)": np.where,
    "float(i)": lambda i: i.astype(np.float64),
    "int(positive)": lambda x: x.astype(np.int64),
    "x + y": np.add,
    "x * y": np.multiply,
    "x / y": np.divide,
    "x // y": np.floor_divide,
    "x % y": np.remainder,
    "positive ^ y": np.power,
    "x < y": np.less,
    "i * j": np.multiply,
    "i // j": np.floor_divide,
    "i % j": np.remainder,
    "i >> j": np.right_shift,
    "flags & trues": np.logical_and,
    "not mask": np.logical_not,
    "a + v": np.add,
    "a @ b": np.matmul,
    "a @ v": np.matmul,
    "v @ a": np.matmul,
    "x[i]": np.take,
    "x[mask]": lambda x, mask: x.compress(mask),
    "0..n": np.arange,
    "zeros(n)": np.zeros,
    "ones(n)": np.ones,
    "fill(2.5, n)": lambda n: np.full(n, 2.5),
    "eye(side)": np.eye,
    "linspace(0.0, 1.0, n)": partial(np.linspace, 0.0, 1.0),
    "rand(n, seed = 1)": RANDOM.random,
    "randn(n, seed = 1)": RANDOM.standard_normal,
    "reshape(a, n)": np.ndarray.reshape,
    "transpose(a)": np.ndarray.transpose,
    "transpose(a) + b": lambda a, b: a.T + b,
    "reverse(x)": lambda x: x[::-1],
    "reverse(x) + y": lambda x, y: x[::-1] + y,
    "concat(x, y)": lambda x, y: np.concatenate((x, y)),
    **reductions("sum", "a", np.ndarray.sum),
    **reductions("prod", "near_one", np.ndarray.prod),
    **reductions("mean", "a", np.ndarray.mean),
    **reductions("min", "a", np.ndarray.min),
    **reductions("max", "a", np.ndarray.max),
    **reductions("argmin", "a", np.ndarray.argmin),
    **reductions("argmax", "a", np.ndarray.argmax),
    **reductions("any", "falses", np.ndarray.any),
    **reductions("all", "trues", np.ndarray.all),
    **reductions("count", "flags", np.count_nonzero),
    "sum(i)": np.ndarray.sum,
    "max(i)": np.ndarray.max,
    "cumsum(x)": np.ndarray.cumsum,
    "dot(x, y)": np.dot,
    "norm(x)": np.linalg.norm,
    "outer(u, v)": np.outer,
    "diag(v)": np.diag,
    "diag(a)": np.ndarray.diagonal,
    "solve(definite, v)": np.linalg.solve,
    "solve(definite, b)": np.linalg.solve,
    "cholesky(definite)": np.linalg.cholesky,
    "sort(x)": np.sort,
    "sort(i)": np.sort,
    "argsort(x)": partial(np.argsort, stable=True),
}


@dataclass
class Timing:
    expression: str
    size: str
    whisk_ms: float
    numpy_ms: float

    @property
    def ratio(self) -> float:
        return self.numpy_ms / self.whisk_ms


def names_in(expression: str) -> list[str]:
    return re.findall(r"[a-z]\w*", expression)


def measure(expression: str, size: str, operands: dict[str, Any], folder: Path, options: argparse.Namespace) -> Timing:
    args = {name: operands[name] for name in names_in(expression) if name in operands}
    call, numpy_call = f"f({', '.join(args)})", partial(CASES[expression], *args.values())
    script = [f"fn {call} = {expression}", *load_in_whisk({name: np.asarray(args[name]) for name in args}, folder)]
    (folder / "bench.wk").write_text("\n".join([*script, ""]))
    if "seed" not in expression:  # The generators differ.
        (folder / "check.wk").write_text("\n".join([*script, f'save("got.npy", [{call}])', ""]))
        execute([options.whisk, "run", "check.wk"], folder)
        compare("the result", np.load(folder / "got.npy")[0], np.asarray(numpy_call()))
    whisk_ms, _ = bench_whisk([options.whisk], call, folder)
    return Timing(expression, size, whisk_ms, least_time(numpy_call, options.budget))


def report(timings: list[Timing]) -> None:
    table = [["expression", "size", "whisk", "numpy", "numpy/whisk"]]
    for timing in sorted(timings, key=lambda timing: timing.ratio):
        figures = (1e3 * timing.whisk_ms, 1e3 * timing.numpy_ms, timing.ratio)
        table.append([f"`{timing.expression}`", timing.size, *map(show_number, figures)])
    for size in SIDES:
        if ratios := [timing.ratio for timing in timings if timing.size == size]:
            table.append(["geometric mean", size, "", "", show_number(statistics.geometric_mean(ratios))])
    print_table("times in microseconds, worst first", table)


def parse() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--whisk", type=os.path.abspath, default="target/release/whisk", metavar="FILE", help="the Whisk program")
    add("--only", default="", metavar="REGEX", help="time the expressions that hold a match")
    add("--size", choices=SIDES, help="(default: both)")
    add("--budget", type=float, default=0.3, metavar="S", help="seconds of timed calls for NumPy")
    options = parser.parse_args()
    if "OPENBLAS_CORETYPE" in os.environ:
        parser.error("OPENBLAS_CORETYPE slows NumPy; time under `env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE`")
    if not os.access(options.whisk, os.X_OK):
        parser.error(f"cannot run {options.whisk}")
    expressions = [expression for expression in CASES if re.search(options.only, expression)]
    if not expressions:
        parser.error(f"no expression matches {options.only}")
    return options, expressions


def main() -> int:
    options, expressions = parse()
    if "GLIBC_TUNABLES" not in os.environ:  # NumPy runs in this process, and glibc reads the setting only at start-up.
        os.execve(sys.executable, sys.orig_argv, os.environ | {"GLIBC_TUNABLES": MALLOC})
    timings, faults = [], []
    for size in [options.size] if options.size else SIDES:
        operands = make_operands(SIDES[size])
        for expression in expressions:
            print(f"{expression} ({size})", file=sys.stderr)
            with tempfile.TemporaryDirectory(prefix="whisk-bench-") as folder:
                try:
                    timings.append(measure(expression, size, operands, Path(folder), options))
                except Fault as fault:
                    faults.append(f"\n{expression} ({size}): {fault}")
    report(timings)
    print(*faults, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
