"""Times what a user does beside training, against Polars, ONNX Runtime and PyTorch."""

import argparse
import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from contest import HERE, Sample, alternate, emit, flags_of, median, ratios, run, train
from inputs import make_data
from prediction import CASES
from train_peer import WORKLOADS

PEER = [sys.executable, HERE / "other_peers.py"]
ONNX_PEER = [sys.executable, HERE / "onnx_peer.py"]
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


def predicting(args: argparse.Namespace, folder: Path) -> None:
    args = argparse.Namespace(**vars(args) | {"repeats": min(args.repeats, 3)})  # most turns are the best of several
    program = folder / "predict"
    subprocess.run(["go", "build", "-o", program, HERE / "predict"], check=True)
    for name, make in CASES.items():
        shutil.rmtree(folder / "out", ignore_errors=True)
        case = make(args, folder)
        for title, count in (("one row", 1), ("a million rows" if case.many == 10**6 else f"{case.many:,} rows", case.many)):
            peer = [*ONNX_PEER, "time", folder / "graph.onnx", folder / "inputs.npz", count]
            convoy = [program, case.kind, case.model, folder / "rows", count]
            contest(args, f"Package mlp, {name}, {title}", partial(reported, *peer), partial(reported, *convoy))
        if case.table:
            through_commands(args, name, case.model, case.table, folder)


def through_commands(args: argparse.Namespace, name: str, model: Path, table: str, folder: Path) -> None:
    import polars as pl

    path, graph = folder / "a.csv", folder / "graph.onnx"
    header, _, rows = table.partition("\n")
    timed, own = partial(wall, into=folder / "printed"), [f"--model={model}", f"--data={path}"]

    def confidence(printed: Path) -> float:
        return float(pl.read_csv(printed)[:, 1:].max_horizontal().to_numpy().mean())

    def accuracy(printed: Path) -> float:
        return float(json.loads(printed.read_text())["test_accuracy"])

    for title, text in (("one row", rows.partition("\n")[0] + "\n"), ("a million rows", 10**6 // rows.count("\n") * rows)):
        path.write_text(header + "\n" + text)
        commands = [*ONNX_PEER, "predict", graph, path], [args.convoy, "predict", "--probabilities", *own]
        contest(args, f"convoy predict, {name}, {title}", *(partial(timed, *command, result=confidence) for command in commands))
    commands = [*ONNX_PEER, "evaluate", graph, path], [args.convoy, "eval", "--json", *own]
    contest(args, f"convoy eval, {name}, a million rows", *(partial(timed, *command, result=accuracy) for command in commands))
    path.unlink()


def starting(args: argparse.Namespace, folder: Path) -> None:
    def start() -> Sample:
        began = time.perf_counter()
        train(args, ["mpirun", "-np", "2"], ["--steps=1"], folder / "start")
        return time.perf_counter() - began, ""

    contest(args, "A job of one step", partial(wall, *PEER, "start", folder / "start.pt", into=folder / "printed"), start)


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
    for group in (loading, predicting, starting, storing):
        group(args, folder)
