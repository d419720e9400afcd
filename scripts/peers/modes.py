"""Times each --mode to a test accuracy on Fashion-MNIST, with three workers, and prints a Markdown table.

    python modes.py CONVOY FASHION_FOLDER [REPEATS]

The slowed worker is stopped for 18 ms in every 20, and the paused one for 5 s from the first epoch on.
"""

import csv
import itertools
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGET = 0.85
FLAGS = "--hidden 256,128 --batch 128 --epochs 10 --dedicated-root --device cpu".split()


def disturb(pid: int, trouble: str, job: subprocess.Popen[str]) -> None:
    for stop, run in {"none": [], "slowed": itertools.repeat((0.018, 0.002)), "paused": [(5.0, 0.0)]}[trouble]:
        if job.poll() is not None:
            return
        os.kill(pid, signal.SIGSTOP)
        time.sleep(stop)
        os.kill(pid, signal.SIGCONT)
        time.sleep(run)


def measure(convoy: str, data: str, mode: str, trouble: str) -> tuple[float, float]:
    """Return the seconds to the end of the first epoch that reaches the target, and the last accuracy."""
    with tempfile.TemporaryDirectory() as folder:
        train = [convoy, "train", *FLAGS, "--data", data, "--mode", mode, "--out", folder]
        last = ["sh", "-c", 'echo $$ >"$0"; exec "$@"', f"{folder}/pid", *train]
        with subprocess.Popen(
            ["mpirun", "--oversubscribe", "-np", "3", *train, ":", "-np", "1", *last], stderr=subprocess.PIPE, text=True
        ) as job:
            assert job.stderr
            next(line for line in job.stderr if "output:" in line)
            time.sleep(0.02)
            try:
                disturb(int(Path(folder, "pid").read_text()), trouble, job)
            except ProcessLookupError:
                pass  # it has finished
            job.stderr.read()
        epochs = list(csv.DictReader(Path(folder, "metrics.csv").read_text().splitlines()))
    reached = (float(epoch["seconds"]) for epoch in epochs if float(epoch["test_accuracy"]) >= TARGET)
    return next(reached, float("inf")), float(epochs[-1]["test_accuracy"])


def main(convoy: str, data: str, repeats: str = "3") -> None:
    os.environ.update(OMPI_ALLOW_RUN_AS_ROOT="1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1")
    print("| Mode | Even workers | One slowed 10x | One paused for 5 s |\n|---|--:|--:|--:|")
    for mode in ("sync", "async", "hogwild", "delayed", "elastic"):
        cells = [f"`{mode}`"]
        for trouble in ("none", "slowed", "paused"):
            seconds, accuracy = zip(*(measure(convoy, data, mode, trouble) for _ in range(int(repeats))), strict=True)
            cells.append(f"{statistics.median(seconds):.2f} s ({statistics.median(accuracy):.3f})")
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
