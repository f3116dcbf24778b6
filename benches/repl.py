"""Measures the REPL on a pseudo-terminal: time to an answer, time to obey Ctrl-C, and growth in memory.

    cargo build --release && python benches/repl.py [WHISK]

An answer is timed from the Enter key to the next prompt, so it includes parsing, optimizing, compiling,
running and echoing. Whisk keeps no compiled code, so each repetition does it all. Numba's time is for
compiling the same expression as a new function, after another function has warmed Numba up. Linux only.
"""

import os
import pty
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numba
import numpy as np

RUNS = 9
REDEFINITIONS = 5000
SIZE = 1000

EXPRESSIONS = {
    "sum((x - y) ^ 2)": "np.sum((x - y) ** 2)",
    "2.0 * x + y": "2.0 * x + y",
    "max(abs(x - mean(x)))": "np.max(np.abs(x - np.mean(x)))",
    "exp(x) / sum(exp(x))": "np.exp(x) / np.sum(np.exp(x))",
    "sum(x[x > y])": "np.sum(x[x > y])",
    "where(x > 0.5, sqrt(x), y * y)": "np.where(x > 0.5, np.sqrt(x), y * y)",
    "x[1..] - x[..end - 1]": "x[1:] - x[:-1]",
}

ENDLESS = {
    "loop": "k = 1; while true { k = 3 * k + 1 }",
    "nested loops": "k = 1; for i in 0..10 ^ 9, j in 0..10 ^ 9 { k = 3 * k + j }",
    "recursion": "walk(500, 1)",
    "parallel vector loop": "sum(sin(i) for i in 0..10 ^ 17)",
    "parallel nest": "[sum(exp(1e-9 * i * j) for j in 0..10 ^ 15) for i in 0..64]",
    "matrix product": "cube = big @ big @ big",
    "saturation": ":show long(1.0, 2.0)",
}

# A function so long that saturating it takes seconds.
LINES = (f"x = (x + {k}.5) * (y - x) / {k + 3}.0 + exp(y) * exp(x); y = y * x + y * {k}.25" for k in range(800))
LONG = "fast fn long(x, y) {\n" + "\n".join(LINES) + "\nx + y }"


class Terminal:
    def __init__(self, whisk: str, home: str) -> None:
        self.pid, self.file = pty.fork()
        if self.pid == 0:
            os.execve(whisk, [whisk], {"HOME": home, "TERM": "xterm"})
        self.read_to_prompt()

    def read_to_prompt(self) -> str:
        """The editor asks for marked pastes just before it prompts."""
        text = b""
        while not re.search(rb"\x1b\[\?2004h.*whisk> ", text, re.DOTALL):
            text += os.read(self.file, 1 << 16)
        return text.decode(errors="replace")

    def type(self, line: str) -> None:
        os.write(self.file, f"\x1b[200~{line}\x1b[201~".encode())
        os.read(self.file, 1 << 16)

    def press(self, key: str) -> tuple[float, str]:
        """The milliseconds to the next prompt, and what came before it."""
        start = time.perf_counter()
        os.write(self.file, key.encode())
        text = self.read_to_prompt()
        return 1e3 * (time.perf_counter() - start), text

    def enter(self, line: str) -> float:
        self.type(line)
        elapsed, text = self.press("\r")
        assert "error" not in text, text
        return elapsed

    def interrupt(self, line: str, delay: float) -> float:
        self.type(line)
        os.write(self.file, b"\r")
        time.sleep(delay)
        elapsed, text = self.press("\x03")
        assert "interrupted" in text, f"`{line}` ended by itself"
        return elapsed

    def megabytes(self) -> float:
        pages = int(Path(f"/proc/{self.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6

    def close(self) -> None:
        os.write(self.file, b"\x04")
        os.waitpid(self.pid, 0)


def numba_milliseconds(expression: str) -> float:
    function = numba.njit(eval(f"lambda x, y: {expression}", {"np": np}))
    start = time.perf_counter()
    function.compile((numba.float64[::1], numba.float64[::1]))
    return 1e3 * (time.perf_counter() - start)


def answers(terminal: Terminal) -> None:
    terminal.enter(f"x = rand({SIZE}, seed = 1); y = rand({SIZE}, seed = 2)")
    numba_milliseconds("np.cos(x)[0] + y[0]")
    print(f"{'expression':34} {'Whisk, ms':>10} {'first, ms':>10} {'Numba, ms':>10} {'ratio':>6}")
    for expression, equivalent in EXPRESSIONS.items():
        times = [terminal.enter(expression) for _ in range(RUNS)]
        ours, theirs = statistics.median(times), numba_milliseconds(equivalent)
        print(f"{expression:34} {ours:10.2f} {times[0]:10.2f} {theirs:10.0f} {theirs / ours:6.0f}")


def growth(terminal: Terminal) -> None:
    def redefine(k: int) -> None:
        terminal.enter(f"fn f(v) = sum(exp(v * {k}e-4) + {k}); f(x)")

    redefine(0)
    before = terminal.megabytes()
    for k in range(REDEFINITIONS):
        redefine(k)
    print(f"\n{REDEFINITIONS} redefinitions and calls grow memory by {terminal.megabytes() - before:.1f} MB")


def interruptions(terminal: Terminal, script: Path) -> None:
    script.write_text(LONG)
    terminal.enter(f":load {script}")
    terminal.enter("fn walk(n, k) = if n == 0 { 3 * k + 1 } else { walk(n - 1, walk(n - 1, k)) }")
    terminal.enter("big = rand(6000, 6000, seed = 1)")
    print(f"\n{'Ctrl-C during':34} {'worst of 5, ms':>14}")
    for name, statement in ENDLESS.items():
        worst = max(terminal.interrupt(statement, 0.2 + 0.13 * k) for k in range(5))
        print(f"{name:34} {worst:14.1f}")


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        terminal = Terminal(sys.argv[1] if len(sys.argv) > 1 else "target/release/whisk", home)
        answers(terminal)
        growth(terminal)
        interruptions(terminal, Path(home) / "long.wk")
        terminal.close()


if __name__ == "__main__":
    main()
