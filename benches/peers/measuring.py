"""What the benchmarks here share: checking a result, timing a call in Python or in Whisk, and printing tables."""

import gc
import json
import math
import resource
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

TOLERANCE = 1e-9
MIN_RUNS = 3
MAX_WARM_UPS = 12
# Freed memory is kept and reused, so that the times are of code and not of page faults.
MALLOC = ":".join(
    f"glibc.malloc.{setting}" for setting in ("mmap_max=0", f"trim_threshold={1 << 34}", "arena_max=1", "hugetlb=1")
)

Call = Callable[[], Any]


class Fault(Exception):
    """Why a time does not count; the text starts with `wrong:`, `failed:` or `timeout:`."""


def compare(what: str, got: NDArray, want: NDArray, outliers: float = 0.0) -> None:
    got, want = np.atleast_1d(got, want)
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        raise Fault(f"wrong: {what} is {got.dtype}{got.shape}, not {want.dtype}{want.shape}")
    if want.dtype.kind == "f":
        same = np.isclose(got, want, rtol=TOLERANCE, atol=TOLERANCE * np.abs(want).mean())
    else:
        same = got == want
    if np.count_nonzero(~same) > outliers * same.size:
        at = same.argmin()
        raise Fault(f"wrong: {what}, element {at} is {got.flat[at]}, not {want.flat[at]}")


def timed(call: Call) -> tuple[Any, float]:
    start = time.perf_counter()
    value = call()
    return value, (time.perf_counter() - start) * 1e3


def least_time(call: Call, budget: float) -> float:
    gc.disable()
    times = []
    for _ in range(MAX_WARM_UPS):  # The budget starts once the heap has stopped growing.
        faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        times.append(timed(call)[1])
        if resource.getrusage(resource.RUSAGE_SELF).ru_minflt == faults:
            break
    deadline = time.perf_counter() + budget
    while len(times) < MIN_RUNS or time.perf_counter() < deadline:
        times.append(timed(call)[1])
    return min(times)


def execute(command: Sequence[str | Path], folder: Path, timeout: float | None = None) -> str:
    try:
        done = subprocess.run(
            command, cwd=folder, timeout=timeout, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
        )
    except subprocess.TimeoutExpired:
        raise Fault(f"timeout: over {timeout:g} s") from None
    if done.returncode:
        raise Fault(f"failed: exit status {done.returncode}: {done.stderr.strip()[-500:]}")
    return done.stdout


def load_in_whisk(values: dict[str, NDArray], folder: Path) -> list[str]:
    """Statements that read each value from a file. Scalars are read too, so that none is a compile-time constant."""
    lines = []
    for name, value in values.items():
        np.save(folder / f"input_{name}.npy", np.atleast_1d(value))
        lines.append(f'{name} = load("input_{name}.npy")')
        if not value.ndim:
            lines.append(f"{name} = {name}[0]")
    return lines


def bench_whisk(whisk: Sequence[str], call: str, folder: Path, timeout: float | None = None) -> tuple[float, float]:
    """The milliseconds that a call takes to run and to compile, after the folder's bench.wk."""
    report = json.loads(execute([*whisk, "bench", "bench.wk", call, "--json"], folder, timeout))
    times = float(report["min_ms"]), float(report["compile_ms"])
    if not all(0 < ms < math.inf for ms in times):
        raise Fault(f"failed: impossible times {times}")
    return times


def show_number(value: float | None) -> str:
    if not value:
        return "-" if value is None else "FAIL"
    return f"{value:.{max(0, 2 - math.floor(math.log10(value)))}f}"


def print_table(title: str, table: list[list[str]]) -> None:
    widths = [max(3, *map(len, column)) for column in zip(*table, strict=True)]
    print(f"\n{title}\n")
    for first, *rest in [table[0], ["-" * width for width in widths], *table[1:]]:
        print("|", " | ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]), "|")
