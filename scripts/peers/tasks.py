"""Times what a user does beside training, against Polars, pandas and PyTorch."""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from contest import HERE, Sample, alternate, emit, flags_of, median, ratios, run, train
from inputs import make_data
from train_peer import WORKLOADS

PEER = [sys.executable, HERE / "other_peers.py"]
Measure = Callable[[], Sample]


def contest(args: argparse.Namespace, title: str, peer: Measure, convoy: Measure) -> None:
    """Each returns seconds, and a result that shows that both did the same."""
    results = alternate({"peer": peer, "convoy": convoy}, args.repeats)
    ratios[title] = (median(results["peer"]) / median(results["convoy"]), 1)
    cells = [title, " and ".join(samples[0][1] for samples in results.values() if samples[0][1])]
    for samples in results.values():
        unit, scale = next(
            (unit, scale)
            for unit, scale in (("s", 1), ("ms", 1e3), ("µs", 1e6))
            if scale * median(samples) >= 0.9 or unit == "µs"
        )
        middle, least, most = (f"{scale * seconds:.3g}" for seconds in (median(samples), samples[0][0], samples[-1][0]))
        cells.append(f"{middle} {unit} ({least} to {most})")
    emit("tasks", ["Task", "Results", "Peer", "convoy", "Ratio"], [*cells, f"**{ratios[title][0]:.1f}x**"])


def reported(*command: object) -> Sample:
    result = run(*command)
    return result["seconds"], f"{result['result']:.4f}" if "result" in result else ""


def wall(*command: object, result: Callable[[Path], float] | None = None, into: Path) -> Sample:
    with into.open("w") as file:
        start = time.perf_counter()
        subprocess.run([str(word) for word in command], stdout=file, stderr=subprocess.DEVNULL, check=True)
        seconds = time.perf_counter() - start
    return seconds, f"{result(into):.4f}" if result else ""


def loading(args: argparse.Namespace, folder: Path) -> None:
    import polars as pl

    inputs = np.random.default_rng(0).standard_normal((40, 1_600_000), np.float32)
    table = pl.DataFrame({f"c{j}": column for j, column in enumerate(inputs)} | {"y": inputs[:4].argmax(0)})
    for title, path, write in (
        ("CSV", folder / "table.csv", table.write_csv),
        ("Parquet in zstd", folder / "table.parquet", partial(table.write_parquet, compression="zstd")),
        ("Parquet in Snappy", folder / "table.parquet", partial(table.write_parquet, compression="snappy")),
    ):

        def convoy(path: Path = path) -> Sample:
            return train(args, [], ["--steps=1", "--hidden=8", f"--data={path}"], folder / "out")["load_seconds"], ""

        write(path)
        contest(args, f"Loading {title}", partial(reported, sys.executable, HERE / "polars_peer.py", path), convoy)
        path.unlink()


def through_go(args: argparse.Namespace, folder: Path) -> None:
    for name in ("tabular", "fashion"):
        data, out, rows = make_data(name, WORKLOADS[name], args.fashion, folder), folder / "out", folder / "rows.f32"
        train(args, [], flags_of(WORKLOADS[name], data, 500), out)
        inputs = np.load(data)["x"].astype(np.float32)
        for title, count in (("one row", 1), *([("a million rows", 10**6)] if name == "tabular" else [("60,000 rows", 60_000)])):
            np.resize(inputs, (count, inputs.shape[1])).tofile(rows)
            peer, convoy = [*PEER, "matrix", out, rows], ["go", "run", HERE / "predict", out, rows]
            contest(args, f"PredictMatrix, {name}, {title}", partial(reported, *peer), partial(reported, *convoy))


def through_commands(args: argparse.Namespace, folder: Path) -> None:
    import pandas as pd

    data, out, path = np.load(make_data("tabular", WORKLOADS["tabular"], args.fashion, folder)), folder / "out", folder / "a.csv"
    table = pd.DataFrame(data["x"][:10_000]).add_prefix("c").assign(y=data["y"][:10_000])
    header, _, rows = table.to_csv(index=False).partition("\n")
    path.write_text(header + "\n" + rows)
    train(args, [], flags_of(WORKLOADS["tabular"], path, 500), out)
    timed, own = partial(wall, into=folder / "printed"), [f"--model={out}", f"--data={path}"]

    def confidence(printed: Path) -> float:
        return float(pd.read_csv(printed).iloc[:, 1:].max(axis=1).mean())

    def accuracy(printed: Path) -> float:
        return float(json.loads(printed.read_text())["test_accuracy"])

    for title, text in (("one row", rows.partition("\n")[0] + "\n"), ("a million rows", 100 * rows)):
        path.write_text(header + "\n" + text)
        peer, convoy = [*PEER, "predict", out, path], [args.convoy, "predict", "--probabilities", *own]
        contest(args, f"convoy predict, {title}", *(partial(timed, *command, result=confidence) for command in (peer, convoy)))
    peer, convoy = [*PEER, "evaluate", out, path], [args.convoy, "eval", "--json", *own]
    contest(args, "convoy eval, a million rows", *(partial(timed, *command, result=accuracy) for command in (peer, convoy)))

    def start() -> Sample:
        began = time.perf_counter()
        train(args, ["mpirun", "-np", "2"], ["--steps=1"], folder / "start")
        return time.perf_counter() - began, ""

    contest(args, "A job of one step", partial(timed, *PEER, "start", folder / "start.pt"), start)


def storing(args: argparse.Namespace, folder: Path) -> None:
    out, steps = folder / "out", 20
    for name in ("fashion", "wide"):
        w = WORKLOADS[name]
        flags = [*flags_of(w, make_data(name, w, args.fashion, folder), steps + 1), "--batch=16"]

        def checkpoint(flags: list[str] = flags) -> Sample:
            result = train(args, [], [*flags, "--checkpoint-every=1ns"], out)
            return result["checkpoint_seconds"] / result["checkpoints"], ""

        checkpoint()
        contest(args, f"A checkpoint, {name}", partial(reported, *PEER, "checkpoint", out, folder / "saved.pt"), checkpoint)
    train(args, [], flags_of(WORKLOADS["nnue"], make_data("nnue", WORKLOADS["nnue"], args.fashion, folder), 2), out)
    timed = partial(wall, into=folder / "printed")
    peer, convoy = [*PEER, "export", out, folder / "exported"], [args.convoy, "export", f"--model={out}"]
    contest(args, "convoy export, nnue", partial(timed, *peer), partial(timed, *convoy))


def compare(args: argparse.Namespace, folder: Path) -> None:
    for group in (loading, through_go, through_commands, storing):
        group(args, folder)
