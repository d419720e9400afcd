"""Times convoy beside its peers, in turn, and prints Markdown tables of the medians.

python compare.py CONVOY FASHION_FOLDER [--repeats N] [--peers jax,torch] [--only tiny fashion load predict random]
    [--page docs/performance.md]
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import page
from inputs import draw_configurations, make_data
from train_peer import WORKLOADS, Workload, find_workload

HERE = Path(__file__).parent
# Each run of convoy takes about a second.
STEPS = {"tiny": 1_000_000, "tabular": 15_000, "fashion": 4690, "fashion-dense": 3000, "wide": 32, "nnue": 128}
# For the best launch, and for mpirun -np 2 with the defaults.
TARGETS = {"tiny": (5, 2), "tabular": (3, 2.5), "fashion": (2, 1.5), "wide": (1.3, 1.15), "nnue": (4, 3)}
LAUNCHES = {
    "`mpirun -np 2`": (["mpirun", "-np", "2"], []),
    "2 ranks, sharded": (["mpirun", "-np", "2"], ["--aggregate=sharded"]),
    "1 rank, 2 threads": ([], []),
}
USUAL_LAUNCHES = {title: launch for title, launch in LAUNCHES.items() if not launch[1]}
AVX2 = {"CONVOY_ISA": "avx2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2", "ONEDNN_MAX_CPU_ISA": "AVX2"}
AVX2["XLA_FLAGS"] = "--xla_cpu_max_isa=AVX2"
GPU_LAUNCHES = {"1 rank": ([], []), "2 workers on the GPU": (["mpirun", "--oversubscribe", "-np", "3"], ["--steps=500"])}

# A figure, and a note on it such as the loss.
Sample = tuple[float, str]
Results = dict[str, list[Sample]]
Launches = dict[str, tuple[list[str], list[str]]]


# The lines of each section of the page, and the chart's ratios with their targets.
sections: dict[str, list[str]] = {}
ratios: dict[str, tuple[float, float | None]] = {}


def emit(section: str, heading: list[str], cells: list[str]) -> None:
    rows = [cells] if section in sections else [heading, ["---"] * 2 + ["--:"] * (len(heading) - 2), cells]
    lines = ["| " + " | ".join(row) + " |" for row in rows]
    print("\n" * (section not in sections) + "\n".join(lines), flush=True)
    sections.setdefault(section, []).extend(lines)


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


def show(section: str, title: str, results: dict[str, list[Sample]], peers: list[str], unit: str, note: str) -> list[float]:
    """Return the ratios of those that are not peers."""
    best, scale = max(median(results[peer]) for peer in peers), 1e6 if unit.startswith("M") else 1e3
    for name, samples in results.items():
        spread = f"{samples[0][0] / scale:,.0f} to {samples[-1][0] / scale:,.0f}"
        ratio = "" if name in peers else f"**{median(samples) / best:.2f}x**"
        cells = [title, name, f"{median(samples) / scale:,.0f}", spread, ratio, samples[len(samples) // 2][1]]
        emit(section, ["Workload", "Run by", unit, "Range", "Over the fastest peer", note], cells)
        title = ""
    return [median(samples) / best for name, samples in results.items() if name not in peers]


def train(args: argparse.Namespace, launcher: list[str], flags: list[str], out: Path) -> Any:
    shutil.rmtree(out, ignore_errors=True)
    return run(*launcher, args.convoy, "train", "--json", "--val-split=0", "--out", out, *flags)


def flags_of(w: Workload, data: Path, steps: int) -> list[str]:
    hidden = ",".join(map(str, w.layers[1:-1])) or "none"
    optimizer = {"sgd": "sgd --lr=1e-4", "momentum": "sgd --lr=1e-4 --momentum=0.9"}.get(w.optimizer, w.optimizer)
    network = "--arch=nnue" if w.sparse else f"--optimizer={optimizer} --loss={w.loss} --activation={w.activation}"
    return [*f"{network} --hidden={hidden} --batch={w.batch} --precision={w.precision} --steps={steps}".split(), f"--data={data}"]


def rate_of(measure: Callable[[], Any]) -> Sample:
    result = measure()
    return result["samples_per_second"], f"{result['loss']:.3g}"


def time_training(args: argparse.Namespace, name: str, folder: Path, launches: Launches, seconds: float) -> Results:
    shape = name.removesuffix("-dense")
    w = find_workload(shape)
    data = make_data(name, w, args.fashion, folder)
    work = (w.batch + 20) * sum(a * max(b, 16) + 500 for a, b in pairwise(w.layers))
    steps = STEPS.get(name, min(200_000, max(4, int(2e10 * seconds / work))))
    flags = [*flags_of(w, data, min(30_000, 30 * steps) if args.device == "cuda" else steps), f"--device={args.device}"]
    peer_flags = [f"--seconds={seconds}", flags[-1]] + [f"--data={data}"] * (not w.sparse)
    runs = {peer: partial(run, sys.executable, HERE / "train_peer.py", peer, shape, *peer_flags) for peer in args.peers}
    for title, (launcher, more) in launches.items():
        runs[f"convoy, {title}"] = partial(train, args, launcher, flags + more, folder / "out")
    return alternate({title: partial(rate_of, measure) for title, measure in runs.items()}, args.repeats)


def compare_training(args: argparse.Namespace, name: str, folder: Path) -> None:
    results = time_training(args, name, folder, GPU_LAUNCHES if args.device == "cuda" else LAUNCHES, 1.5)
    own, targets = show("training", name, results, args.peers, "k samples/s", "Loss"), TARGETS.get(name, (None, None))
    ratios.update({f"{name}, best launch": (max(own), targets[0]), f"{name}, mpirun -np 2": (own[0], targets[1])})


def compare_at_random(args: argparse.Namespace, folder: Path) -> None:
    found, once = [], argparse.Namespace(**vars(args) | {"repeats": 1})
    heading = [
        "Network",
        "Batch, loss, optimiser, activation, precision",
        "Peer, k samples/s",
        "Loss",
        "`-np 2`",
        "1 rank",
        "Loss",
    ]
    for name, isa in draw_configurations(30, args.seed):
        with patch.dict(os.environ, AVX2 if isa else {}):
            results = {title: only for title, (only,) in time_training(once, name, folder, USUAL_LAUNCHES, 0.6).items()}
        peer, (pair, alone) = max(args.peers, key=lambda peer: results[peer]), list(results.values())[-2:]
        layers, *settings = name.split(":")
        found.append((pair[0] / results[peer][0], alone[0] / results[peer][0]))
        theirs = [f"{peer} {results[peer][0] / 1e3:,.1f}", results[peer][1]]
        cells = [
            layers.replace(",", "-"),
            " ".join([*settings, isa]).strip(),
            *theirs,
            *(f"{x:.2f}x" for x in found[-1]),
            pair[1],
        ]
        emit("random", heading, cells)
    for title, measure, target in (("geometric mean", statistics.geometric_mean, 2), ("worst", min, 1)):
        emit(
            "random", heading, [f"**The {title}**", "", "", "", *(f"**{measure(x):.2f}x**" for x in zip(*found, strict=True)), ""]
        )
        ratios[f"random, mpirun -np 2, {title}"] = (measure([pair for pair, _ in found]), target)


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
    results = alternate({"pandas": partial(measure, pandas), "convoy": partial(measure, convoy)}, args.repeats)
    ratios["loading CSV"] = (show("loading", "1 GB of CSV", results, ["pandas"], "MB/s", "")[0], None)
    path.unlink()


def compare_prediction(args: argparse.Namespace, folder: Path) -> None:
    for name in ("tabular", "fashion"):
        data, out, rows = make_data(name, WORKLOADS[name], args.fashion, folder), folder / "out", folder / "rows.f32"
        train(args, [], flags_of(WORKLOADS[name], data, 500), out)
        np.load(data)["x"].astype(np.float32).tofile(rows)

        def measure(*command: object) -> Sample:
            result = run(*command)
            return result["rows_per_second"], f"{result['confidence']:.4f}"

        contestants: dict[str, Callable[[], Sample]] = {
            "torch": partial(measure, sys.executable, HERE / "other_peers.py", "predict", out, rows),
            "convoy, `PredictMatrix`": partial(measure, "go", "run", HERE / "predict", out, rows),
        }
        own = show("prediction", name, alternate(contestants, args.repeats), ["torch"], "k rows/s", "Mean top probability")
        ratios[f"predicting, {name}"] = (own[0], None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("convoy")
    parser.add_argument("fashion", type=Path)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--peers", type=lambda text: text.split(","), default=["jax", "torch"], help="also torch-compile, ddp")
    parser.add_argument(
        "--only", nargs="+", default=[*STEPS, "load", "predict", "random"], help="also shapes such as 300,96,5:200"
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--seed", type=int, default=0, help="of the random configurations")
    parser.add_argument("--page", type=Path, help="whose tables and chart to replace")
    args = parser.parse_args()
    os.environ.update(OMPI_ALLOW_RUN_AS_ROOT="1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1")
    with tempfile.TemporaryDirectory() as folder:
        for name in args.only:
            other = {"load": compare_loading, "predict": compare_prediction, "random": compare_at_random}.get(name)
            if other:
                other(args, Path(folder))
            else:
                compare_training(args, name, Path(folder))
    if args.page:
        for section, lines in sections.items():
            page.replace_section(args.page, section, lines)
        args.page.with_suffix(".svg").write_text(page.chart(ratios))


if __name__ == "__main__":
    main()
