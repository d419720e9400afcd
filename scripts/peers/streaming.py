"""Measures streaming against its targets, and prints a Markdown table. It takes about two minutes, and 500 MB of disk.

    python streaming.py CONVOY [FOLDER]

The large data sets are hard links to one shard, so they are read from the page cache: the figures are convoy's own
cost, and not a disk's. A peak is the sum of the ranks' proportional set sizes, which counts shared memory once.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

RANKS = 2
LIMIT = ["--memory-limit", "160MiB"]
TABULAR = "--hidden 64,64,64 --batch 256".split()
CHESS = "--arch nnue --features buckets --hidden 256,16,32 --batch 4096".split()
RANDOM = np.random.default_rng(0)

# Each rank runs under this, which appends the rank's peak, in KiB, to a file.
WATCHER = """import contextlib, re, subprocess, sys, time
rank, peak = subprocess.Popen(sys.argv[2:]), 0
while rank.poll() is None:
    with contextlib.suppress(OSError, TypeError):
        peak = max(peak, int(re.search(r"Pss: +(\\d+)", open(f"/proc/{rank.pid}/smaps_rollup").read())[1]))
    time.sleep(0.05)
print(peak, file=open(sys.argv[1], "a"))
sys.exit(rank.returncode)"""


def table(rows: int) -> np.ndarray:
    """Return rows of 54 inputs and one of 7 classes."""
    classes = RANDOM.integers(0, 7, rows)
    inputs = RANDOM.standard_normal((rows, 54), dtype=np.float32) + 0.3 * RANDOM.standard_normal((7, 54))[classes]
    return np.column_stack([inputs, classes]).astype(np.float32)


def bullet_records(count: int) -> bytes:
    """Return records of random boards: two kings, and up to 28 knights, bishops and rooks."""
    records = bytearray()
    for _ in range(count):
        squares = RANDOM.permutation(64)[: RANDOM.integers(8, 31)].tolist()
        codes = [5, 13, *RANDOM.choice([1, 2, 3, 9, 10, 11], len(squares) - 2).tolist()]
        pieces = sum(code << 4 * i for i, (_, code) in enumerate(sorted(zip(squares, codes, strict=True))))
        score = 100 * sum(code if code < 8 else 8 - code for code in codes)
        records += sum(1 << square for square in squares).to_bytes(8, "little") + pieces.to_bytes(16, "little")
        records += score.to_bytes(2, "little", signed=True) + bytes([1, squares[0], squares[1] ^ 56, 0, 0, 0])
    return bytes(records)


def linked(shard: Path, size: float) -> Path:
    """Return a folder with links to a shard, of about this size in all."""
    folder = Path(tempfile.mkdtemp(dir=shard.parent))
    for i in range(round(size / shard.stat().st_size)):
        os.link(shard, folder / f"part-{i}{shard.suffix}")
    return folder


def train(convoy: str, data: Path, flags: list[str]) -> dict[str, Any]:
    """Return a run's summary, with its wall time and its peak in MiB if it has a limit."""
    with tempfile.TemporaryDirectory() as folder:
        peaks = Path(folder, "peaks")
        peaks.touch()
        launch = ["mpirun", "--oversubscribe", "-np", str(RANKS)]
        if LIMIT[0] in flags:
            launch += [sys.executable, "-c", WATCHER, str(peaks)]
        command = [convoy, "train", "--json", "--device", "cpu", "--data", str(data), "--out", f"{folder}/run", *flags]
        start = time.perf_counter()
        job = subprocess.run(launch + command, capture_output=True, text=True, check=False)
        if job.returncode != 0:
            sys.exit(job.stderr)
        wall = time.perf_counter() - start
        peak = sum(map(int, peaks.read_text().split())) / 1024
        summary: dict[str, Any] = json.loads(job.stdout)
        return summary | {"wall": wall, "peak": peak}


def speed_ratio(convoy: str, data: Path, flags: list[str]) -> float:
    """Return the median, over alternating runs, of a stream's samples a second over those in memory."""
    ratios = []
    for _ in range(3):
        streamed = train(convoy, data, [*flags, "--stream", "--stream-window", "16MiB"])
        loaded = train(convoy, data, [*flags, "--stream=false"])
        ratios.append(streamed["samples_per_second"] / loaded["samples_per_second"])
    return float(statistics.median(ratios))


def report(what: str, figure: str, target: str) -> None:
    print(f"| {what} | {figure} | {target} |", flush=True)


def measure(convoy: str, folder: Path) -> None:
    rows = table(250_000)
    frame = pl.DataFrame(rows)
    shards = {name: folder / f"shard.{name}" for name in ("npy", "parquet", "csv", "bullet")}
    np.save(shards["npy"], rows)
    frame.write_parquet(shards["parquet"], row_group_size=16_384)
    frame.head(100_000).write_csv(shards["csv"])
    shards["bullet"].write_bytes(bullet_records(4096) * 256)

    print("| Measure | Figure | Target |\n|---|--:|--:|")
    ratio = speed_ratio(convoy, linked(shards["npy"], 440e6), [*TABULAR, "--epochs", "2"])
    report("Throughput from npy, over that in memory", f"{ratio:.0%}", "80%")
    ratio = speed_ratio(convoy, linked(shards["bullet"], 67e6), [*CHESS, "--epochs", "1"])
    report("Throughput from bullet's records, over that in memory", f"{ratio:.0%}", "80%")
    run = train(convoy, linked(shards["parquet"], 800e6), [*TABULAR, *LIMIT, "--epochs", "1"])
    report("Peak over an epoch of 800 MB of Parquet", f"{run['peak']:.0f} MiB", "160 MiB")
    large = {name: linked(shard, 8e9) for name, shard in shards.items()}
    run = train(convoy, large["parquet"], [*TABULAR, *LIMIT, "--steps", "5000"])
    report("Peak over 5,000 steps on 8 GB of Parquet", f"{run['peak']:.0f} MiB", "160 MiB")
    for name, data in large.items():
        flags = CHESS if name == "bullet" else TABULAR
        run = train(convoy, data, [*flags, "--stream", "--steps", "1", "--val-split", "0"])
        report(f"A whole job of one step on 8 GB of {name}, in windows of 256 MiB", f"{run['wall']:.1f} s", "5 s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=sys.argv[2] if len(sys.argv) > 2 else None) as scratch:
        measure(sys.argv[1], Path(scratch))
