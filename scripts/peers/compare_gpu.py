"""Times convoy beside its peers on a GPU, in turn, and prints a Markdown table.

python compare_gpu.py CONVOY [--precisions f32,bf16] [--peers jax,torch] [--only SHAPE...]

The peers compile side by side, a process for each peer and precision. convoy trains from a file, through its command line.
"""

import argparse
import csv
import math
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from multiprocessing.connection import Connection
from pathlib import Path

import gpu_peers
import numpy as np
from contest import emit, train
from inputs import make_positions

# Each shape, and how many times as fast as the fastest peer convoy should be.
TARGETS = {
    "54,64,64,64,7:256": 4,
    "54,64,64,64,7:65536": 3,
    "784,256,128,10:128": 2,
    "nnue:16384": 3,
    "256,512,512,512,10:4096": 1.3,
    "1024,1024,1024,1024,10:1024": 1.1,
    "4096,4096,4096,4096,10:8192": 1.1,
}
LEAST_STEPS = 80  # as many as a peer takes
HEADING = ["Network, batch", "Precision", "convoy, µs a step", "Loss", "Peers, µs a step", "Loss", "Ratio", "Target"]


def write_data(shape: str, folder: Path) -> list[str]:
    """Return the flags that train the shape for about a second."""
    layers, size = shape.split(":")
    batch, path = int(size), folder / shape.replace(":", "-")
    if layers == "nnue":
        data = make_positions(path, 16 * batch)
        return ["--arch=nnue", "--hidden=256,16,32", f"--batch={batch}", "--epochs=100", f"--data={data}"]
    widths = list(map(int, layers.split(",")))
    batches = min(max(4, 2**26 // (batch * widths[0])), 2048)
    x = np.random.default_rng(0).standard_normal((batches * batch, widths[0]), np.float32)
    np.savez(path, x=x, y=x[:, : widths[-1]].argmax(1))
    step_seconds = 1e-5 + batch * sum(a * b for a, b in pairwise(widths)) / 2e13
    epochs = max(4, math.ceil(max(0.5 / step_seconds, LEAST_STEPS) / batches))
    hidden = ",".join(map(str, widths[1:-1]))
    return [f"--hidden={hidden}", f"--batch={batch}", "--loss=xent", f"--epochs={epochs}", f"--data={path}.npz"]


def time_convoy(args: argparse.Namespace, flags: list[str], out: Path) -> tuple[float, float]:
    """Return the seconds of a step, without the first epoch, which warms up as the peers have, and the loss."""
    summary = train(args, [], [*flags, "--device=cuda"], out)
    first = next(csv.DictReader((out / "metrics.csv").read_text().splitlines()))
    return (summary["seconds"] - float(first["seconds"])) / (summary["steps"] - int(first["step"])), summary["loss"]


def start_peer(peer: str, precision: str, shapes: list[str]) -> Connection:
    spawn = multiprocessing.get_context("spawn")
    ours, theirs = spawn.Pipe()
    spawn.Process(target=gpu_peers.serve, args=(peer, precision, shapes, theirs), daemon=True).start()
    return ours


def compare(shape: str, precision: str, own: tuple[float, float], peers: dict[str, Connection]) -> None:
    theirs = {}
    for name, peer in peers.items():
        peer.send(shape)
        theirs[name] = peer.recv()
    seconds, loss = min(theirs.values(), default=(math.nan, math.nan))
    times = ", ".join(f"{name} {1e6 * time:,.0f}" for name, (time, _) in theirs.items())
    cells = [shape.replace(",", "-").replace(":", ", "), precision, f"{1e6 * own[0]:,.1f}", f"{own[1]:.2g}", times, f"{loss:.2g}"]
    emit("gpu", HEADING, [*cells, f"**{seconds / own[0]:.2f}x**", f"{TARGETS[shape]}x" if shape in TARGETS else ""])


def main() -> None:
    def words(text: str) -> list[str]:
        return text.replace(",", " ").split()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("convoy")
    parser.add_argument("--only", nargs="+", default=list(TARGETS))
    parser.add_argument("--precisions", type=words, default=["f32", "tf32", "bf16"])
    parser.add_argument("--peers", type=words, default=["jax", "torch", "torch-compile"])
    args = parser.parse_args()
    peers = {p: {name: start_peer(name, p, args.only) for name in args.peers} for p in args.precisions}
    with tempfile.TemporaryDirectory() as folder:
        with ProcessPoolExecutor() as writers:
            flags = list(writers.map(write_data, args.only, [Path(folder)] * len(args.only)))
        for of_precision in peers.values():
            for peer in of_precision.values():
                peer.recv()
        for shape, own_flags in zip(args.only, flags, strict=True):
            for precision in args.precisions:
                own = time_convoy(args, [*own_flags, f"--precision={precision}"], Path(folder, "out"))
                compare(shape, precision, own, peers[precision])


if __name__ == "__main__":
    main()
