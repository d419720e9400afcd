"""Times convoy beside its peers, in turn, and prints Markdown tables of the medians.

python compare.py CONVOY FASHION_FOLDER [--repeats N] [--peers jax,torch] [--only tiny fashion load predict]
"""

import argparse
import gzip
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from train_peer import WORKLOADS, Workload, find_workload

HERE = Path(__file__).parent
# Each run of convoy takes about a second.
STEPS = {"tiny": 1_000_000, "tabular": 15_000, "fashion": 4690, "fashion-dense": 3000, "wide": 32}
LAUNCHES = {
    "`mpirun -np 2`": (["mpirun", "-np", "2"], []),
    "2 ranks, sharded": (["mpirun", "-np", "2"], ["--aggregate=sharded"]),
    "1 rank, 2 threads": ([], []),
}
GPU_LAUNCHES = {"1 rank": ([], []), "2 workers on the GPU": (["mpirun", "--oversubscribe", "-np", "3"], ["--steps=500"])}

# A figure, and a note on it such as the loss.
Sample = tuple[float, str]


def run(*command: object) -> Any:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def alternate(contestants: dict[str, Callable[[], Sample]], repeats: int) -> dict[str, list[Sample]]:
    rounds = [{name: measure() for name, measure in contestants.items()} for _ in range(repeats)]
    return {name: sorted(results[name] for results in rounds) for name in contestants}


def median(samples: list[Sample]) -> float:
    return statistics.median(figure for figure, _ in samples)


def show(title: str, results: dict[str, list[Sample]], peers: list[str], unit: float) -> None:
    best = max(median(results[peer]) for peer in peers)
    for name, samples in results.items():
        spread = f"{samples[0][0] / unit:,.0f} to {samples[-1][0] / unit:,.0f}"
        ratio = "" if name in peers else f"**{median(samples) / best:.2f}x**"
        cells = [title, name, f"{median(samples) / unit:,.0f}", spread, ratio, samples[len(samples) // 2][1]]
        print("| " + " | ".join(cells) + " |", flush=True)
        title = ""


def heading(unit: str, note: str) -> None:
    print(f"\n| Workload | Run by | {unit} | Range | Over the fastest peer | {note} |\n|---|---|--:|--:|--:|--:|")


def make_data(name: str, w: Workload, fashion: Path, path: Path) -> None:
    rng = np.random.default_rng(0)
    if name == "fashion":
        x, y = (
            np.frombuffer(gzip.decompress((fashion / f"train-{part}-ubyte.gz").read_bytes()), np.uint8, offset=offset)
            for part, offset in (("images-idx3", 16), ("labels-idx1", 8))
        )
        np.savez(path, x=x.reshape(-1, 784), y=y)
        return
    inputs = rng.standard_normal((max(16 * w.batch, 2**23 // w.layers[0] // 8), w.layers[0]), dtype=np.float32)
    np.savez(path, x=inputs, y=np.sin(inputs) ** 2 if w.loss == "mse" else inputs[:, : w.layers[-1]].argmax(1))


def train(args: argparse.Namespace, launcher: list[str], flags: list[str], out: Path) -> Any:
    shutil.rmtree(out, ignore_errors=True)
    return run(*launcher, args.convoy, "train", "--json", "--val-split=0", "--out", out, *flags)


def flags_of(w: Workload, data: Path, steps: int) -> list[str]:
    hidden, rate = ",".join(map(str, w.layers[1:-1])), 1e-4 if w.optimizer == "sgd" else 1e-3
    return f"--hidden={hidden} --batch={w.batch} --optimizer={w.optimizer} --lr={rate} --steps={steps}".split() + [
        f"--data={data}"
    ]


def rate_of(measure: Callable[[], Any]) -> Sample:
    result = measure()
    return result["samples_per_second"], f"{result['loss']:.3g}"


def compare_training(args: argparse.Namespace, name: str, folder: Path) -> None:
    shape, data = name.removesuffix("-dense"), folder / "data.npz"
    w = find_workload(shape)
    make_data(name, w, args.fashion, data)
    work = w.batch * sum(a * b for a, b in zip(w.layers, w.layers[1:], strict=False))
    steps, on_gpu = STEPS.get(name, min(200_000, max(8, int(4e10 / work)))), args.device == "cuda"
    flags = [*flags_of(w, data, min(30_000, 30 * steps) if on_gpu else steps), f"--device={args.device}"]
    runs = {
        peer: partial(run, sys.executable, HERE / "train_peer.py", peer, shape, "--seconds=1.5", f"--data={data}", flags[-1])
        for peer in args.peers
    }
    for title, (launcher, more) in (GPU_LAUNCHES if on_gpu else LAUNCHES).items():
        runs[f"convoy, {title}"] = partial(train, args, launcher, flags + more, folder / "out")
    show(name, alternate({title: partial(rate_of, measure) for title, measure in runs.items()}, args.repeats), args.peers, 1e3)


def compare_loading(args: argparse.Namespace, folder: Path) -> None:
    path, rng = folder / "table.csv", np.random.default_rng(0)
    rows = "".join(",".join(f"{x:.6f}" for x in row) + "\n" for row in rng.standard_normal((20_000, 50)))
    with path.open("w") as file:
        file.write(",".join(f"c{j}" for j in range(50)) + "\n")
        file.writelines([rows] * (10**9 // len(rows) + 1))

    def measure(program: Callable[[], Any]) -> Sample:
        return path.stat().st_size / program()["load_seconds"], ""

    pandas = partial(run, sys.executable, HERE / "other_peers.py", "load", path)
    convoy = partial(train, args, [], ["--steps=1", f"--data={path}"], folder / "out")
    heading("MB/s", "")
    results = alternate({"pandas": partial(measure, pandas), "convoy": partial(measure, convoy)}, args.repeats)
    show("1 GB of CSV", results, ["pandas"], 1e6)
    path.unlink()


def compare_prediction(args: argparse.Namespace, folder: Path) -> None:
    heading("k rows/s", "Mean top probability")
    for name in ("tabular", "fashion"):
        data, out, rows = folder / "data.npz", folder / "out", folder / "rows.f32"
        make_data(name, WORKLOADS[name], args.fashion, data)
        train(args, [], flags_of(WORKLOADS[name], data, 500), out)
        np.load(data)["x"].astype(np.float32).tofile(rows)

        def measure(*command: object) -> Sample:
            result = run(*command)
            return result["rows_per_second"], f"{result['confidence']:.4f}"

        contestants: dict[str, Callable[[], Sample]] = {
            "torch": partial(measure, sys.executable, HERE / "other_peers.py", "predict", out, rows),
            "convoy, `PredictMatrix`": partial(measure, "go", "run", HERE / "predict", out, rows),
        }
        show(name, alternate(contestants, args.repeats), ["torch"], 1e3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("convoy")
    parser.add_argument("fashion", type=Path)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--peers", type=lambda text: text.split(","), default=["jax", "torch"], help="also torch-compile, ddp")
    parser.add_argument("--only", nargs="+", default=[*STEPS, "load", "predict"], help="also shapes such as 300,96,5:200")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    args = parser.parse_args()
    os.environ.update(OMPI_ALLOW_RUN_AS_ROOT="1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1")
    with tempfile.TemporaryDirectory() as folder:
        heading("k samples/s", "Loss")
        for name in args.only:
            if name == "load":
                compare_loading(args, Path(folder))
            elif name == "predict":
                compare_prediction(args, Path(folder))
            else:
                compare_training(args, name, Path(folder))


if __name__ == "__main__":
    main()
