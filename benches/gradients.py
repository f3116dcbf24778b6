"""Times each program in benches/gradients/ and its derivative, at two sizes that are ten times the work apart.

    cargo build --release && python benches/gradients.py [WHISK]

A time is the least that `whisk bench` reports, and memory is the peak of that process.
"""

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent / "gradients"
SIZES = {
    "mixture": (1_000, 10_000),
    "lstm": (1_000, 10_000),
    "camera": (10_000, 100_000),
    "determinant": (9, 10),
    "nested": (200, 2_000),
}


def measure(whisk: str, name: str, size: int, call: str) -> tuple[float, float]:
    """Milliseconds and megabytes."""
    command = [whisk, "bench", str(FOLDER / f"{name}.wk"), call, f"size={size}", "--json"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    assert process.stdout is not None
    report = json.loads(process.stdout.read())
    return report["min_ms"], os.wait4(process.pid, 0)[2].ru_maxrss / 1024


def main() -> None:
    whisk = sys.argv[1] if len(sys.argv) > 1 else "target/release/whisk"
    print("| program | size | primal ms | derivative ms | ratio | primal MB | derivative MB |")
    print("| --- | --: | --: | --: | --: | --: | --: |")
    ratios: tuple[list[float], list[float]] = ([], [])
    for name, sizes in SIZES.items():
        for size, of_size in zip(sizes, ratios, strict=True):
            primal, derivative = (measure(whisk, name, size, call) for call in ("primal()", "derivative()"))
            of_size.append(derivative[0] / primal[0])
            times = f"{primal[0]:.2f} | {derivative[0]:.2f} | {of_size[-1]:.1f}"
            print(f"| {name} | {size:,} | {times} | {primal[1]:.0f} | {derivative[1]:.0f} |")
    small, large = map(statistics.geometric_mean, ratios)
    print(f"\nGeometric mean of the ratios: {small:.2f} at the smaller size, {large:.2f} at the larger.")


if __name__ == "__main__":
    main()
