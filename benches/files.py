"""Times `load` beside NumPy on synthetic files of about 100 MB, and checks that both read the same.

    cargo build --release && python benches/files.py [WHISK]

Each time is the best of several, in a fresh process that clocks the load alone, with the file in the
page cache. Memory is Whisk's peak, less that of a run that loads nothing, over the size of the array.
"""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

RUNS = 5


@dataclass
class Case:
    name: str
    shape: tuple[int, int]
    cell: str = ""
    header: bool = False


CASES = [
    Case("full_digits.csv", (500_000, 8), "%.18e"),
    Case("six_decimals.csv", (1_100_000, 10), "%.6f", header=True),
    Case("small_ints.csv", (7_000_000, 4), "%d"),
    Case("wide.csv", (2_000, 5_000), "%.6f"),
    Case("floats.npy", (1_250_000, 10)),
]


def write(case: Case, path: Path) -> None:
    values = np.random.default_rng(1).normal(scale=100 if case.cell == "%d" else 1, size=case.shape)
    if case.cell:
        header = ",".join(f"c{k}" for k in range(case.shape[1])) if case.header else ""
        np.savetxt(path, values, fmt=case.cell, delimiter=",", header=header, comments="")
    else:
        np.save(path, values)


def output(command: list[str]) -> list[float]:
    """The numbers that a command prints, and then its peak memory in KiB."""
    timed = ["/usr/bin/time", "--format=%M", *command]
    ended = subprocess.run(timed, check=True, capture_output=True, text=True)
    return [float(word) for word in (ended.stdout + ended.stderr).split()]


def compare(whisk: str, case: Case, path: Path) -> str:
    reader = f"np.loadtxt(p, delimiter=',', skiprows={int(case.header)})" if case.cell else "np.load(p)"
    theirs = (
        f"import numpy as np, time; p = {str(path)!r}; t = time.perf_counter(); a = {reader};"
        "print(time.perf_counter() - t, a[:, 1].sum())"
    )
    column = "a.c1" if case.header else "a[.., 1]"
    ours = f'start = clock(); a = load("{path}"); print(clock() - start); sum({column})'
    runs = [(output([sys.executable, "-c", theirs]), output([whisk, "-e", ours])) for _ in range(RUNS)]
    (numpy_time, numpy_sum, _), (whisk_time, whisk_sum, peak) = (min(side) for side in zip(*runs, strict=True))
    assert np.isclose(numpy_sum, whisk_sum, rtol=1e-9), (numpy_sum, whisk_sum)
    idle = output([whisk, "-e", "sum(rand(1000, seed = 1))"])[-1]
    memory = (peak - idle) * 1024 / (8 * case.shape[0] * case.shape[1])
    times = f"{1e3 * whisk_time:.0f} | {1e3 * numpy_time:.0f} | {numpy_time / whisk_time:.1f}"
    return f"| `{case.name}` | {path.stat().st_size / 1e6:.0f} | {times} | {memory:.2f} |"


def main() -> None:
    whisk = sys.argv[1] if len(sys.argv) > 1 else "target/release/whisk"
    print("| file | MB | Whisk, ms | NumPy, ms | speed-up | memory |\n" + "| --- " * 6 + "|")
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / case.name
            write(case, path)
            print(compare(whisk, case, path), flush=True)


if __name__ == "__main__":
    main()
