"""Times convoy beside its peers, in turn, and prints Markdown tables of the medians.

python compare.py CONVOY FASHION_FOLDER [--repeats N] [--peers jax,torch] [--only tiny fashion modes tasks random]
    [--page docs/performance.md] [--readme README.md]
"""

import argparse
import csv
import os
import re
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any
from unittest.mock import patch

import page
import tasks
from contest import HERE, Results, Sample, alternate, emit, flags_of, ratios, run, sections, show, train
from inputs import draw_configurations, make_data
from train_peer import find_workload

# Each run of convoy takes about a second.
STEPS = {
    "tiny": 1_000_000,
    "tabular": 15_000,
    "narrow": 20_000,
    "fashion": 4690,
    "fashion-dense": 3000,
    "medium": 3000,
    "wide": 32,
    "nnue": 128,
}
# For the best launch, and for mpirun -np 2 with the defaults.
TARGETS: dict[str, tuple[float | None, float]] = {
    "tiny": (5, 2),
    "tabular": (3, 2.5),
    "narrow": (None, 3),
    "fashion": (2, 1.5),
    "fashion-dense": (None, 1.5),
    "medium": (None, 1.5),
    "wide": (None, 1.8),
    "nnue": (None, 4),
}
# For mpirun -np 2 with --precision bf16, over the peers' float32.
BF16_TARGETS = {"tabular": 3, "narrow": 3.5, "fashion-dense": 2.5, "medium": 2.5, "wide": 2.5}
FELL_BACK = " (in f32)"
LAUNCHES = {
    "`mpirun -np 2`": (["mpirun", "-np", "2"], []),
    "2 ranks, sharded": (["mpirun", "-np", "2"], ["--aggregate=sharded"]),
    "1 rank, 2 threads": ([], []),
}
USUAL_LAUNCHES = {title: launch for title, launch in LAUNCHES.items() if not launch[1]}
AVX2 = {"CONVOY_ISA": "avx2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2", "ONEDNN_MAX_CPU_ISA": "AVX2"}
AVX2["XLA_FLAGS"] = "--xla_cpu_max_isa=AVX2"
MODES = {
    mode: (["mpirun", "--oversubscribe", "-np", "3"], [f"--mode={mode}"]) for mode in ("async", "hogwild", "delayed", "elastic")
}

Launches = dict[str, tuple[list[str], list[str]]]


def has_bf16() -> bool:
    return "avx512_bf16" in Path("/proc/cpuinfo").read_text().split()


def rate_of(measure: Callable[[], Any]) -> Sample:
    result = measure()
    return result["samples_per_second"], f"{result['loss']:.3g}"


def bf16_rate_of(measure: Callable[[], Any]) -> Sample:
    """Note a run of convoy that fell back to float32."""
    result = measure()
    rate, loss = rate_of(lambda: result)
    return rate, loss + FELL_BACK * (result.get("precision") == "f32")


def time_training(
    args: argparse.Namespace, name: str, folder: Path, launches: Launches, seconds: float, bf16: bool = False
) -> Results:
    shape = name.removesuffix("-dense")
    w = find_workload(shape)
    data = make_data(name, w, args.fashion, folder)
    work = (w.batch + 20) * sum(a * max(b, 16) + 500 for a, b in pairwise(w.layers))
    steps = STEPS.get(name, min(200_000, max(4, int(2e10 * seconds / work))))
    flags = [*flags_of(w, data, steps), "--device=cpu"]
    peer_flags = [f"--seconds={seconds}"] + [f"--data={data}"] * (not w.sparse)
    runs = {peer: partial(run, sys.executable, HERE / "train_peer.py", peer, shape, *peer_flags) for peer in args.peers}
    for title, (launcher, more) in launches.items():
        runs[f"convoy, {title}"] = partial(train, args, launcher, flags + more, folder / "out")
    contestants: dict[str, Callable[[], Sample]] = {title: partial(rate_of, measure) for title, measure in runs.items()}
    if bf16:
        rounding = {peer: partial(runs[peer], "--bf16") for peer in args.peers}
        for title, (launcher, _) in USUAL_LAUNCHES.items():
            rounding[f"convoy, {title}"] = partial(train, args, launcher, [*flags, "--precision=bf16"], folder / "out")
        contestants |= {f"{title}, bf16": partial(bf16_rate_of, measure) for title, measure in rounding.items()}
    return alternate(contestants, args.repeats)


def compare_training(args: argparse.Namespace, name: str, folder: Path) -> None:
    bf16 = name in BF16_TARGETS and has_bf16()
    results = time_training(args, name, folder, LAUNCHES, 1.5, bf16)
    own, targets = show("training", name, results, args.peers, "k samples/s", "Loss"), TARGETS.get(name, (None, None))
    best = max(own[: len(LAUNCHES)])
    ratios.update({f"{name}, best launch": (best, targets[0]), f"{name}, mpirun -np 2": (own[0], targets[1])})
    if bf16 and not any(note.endswith(FELL_BACK) for samples in results.values() for _, note in samples):
        *peers, pair, _ = own[len(LAUNCHES) :]
        ratios[f"{name}, bf16, mpirun -np 2"] = (pair, BF16_TARGETS[name])
        ratios[f"{name}, the same over the peers' bf16"] = (pair / max(peers), 1)


def compare_at_random(args: argparse.Namespace, folder: Path) -> None:
    found, once = [], argparse.Namespace(**vars(args) | {"repeats": 1, "peers": args.peers[:2]})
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
        peer, (pair, alone) = max(once.peers, key=lambda peer: results[peer]), list(results.values())[-2:]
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
    for title, measure, target in (("geometric mean", statistics.geometric_mean, 2), ("worst", min, 1.2)):
        emit(
            "random", heading, [f"**The {title}**", "", "", "", *(f"**{measure(x):.2f}x**" for x in zip(*found, strict=True)), ""]
        )
        ratios[f"random, mpirun -np 2, {title}"] = (measure([pair for pair, _ in found]), target)


def compare_modes(args: argparse.Namespace, folder: Path) -> None:
    args = argparse.Namespace(**vars(args) | {"peers": args.peers[:2]})
    results = time_training(args, "fashion", folder, MODES, 1.5)
    for mode, ratio in zip(MODES, show("modes", "fashion", results, args.peers, "k samples/s", "Loss"), strict=True):
        ratios[f"fashion, {mode}"] = (ratio, 1.5)


def compare_epochs(args: argparse.Namespace, folder: Path) -> None:
    for name, epochs in (("tabular", 2000), ("fashion", 40)):
        w = find_workload(name)
        flags = [*flags_of(w, make_data(name, w, args.fashion, folder), 0), f"--epochs={epochs}"]
        train(args, ["mpirun", "-np", "2"], [flag for flag in flags if flag != "--steps=0"], folder / "out")
        rows = list(csv.DictReader((folder / "out/metrics.csv").read_text().splitlines()))
        lengths = [end - start for start, end in pairwise([0, *(float(row["seconds"]) for row in rows)])]
        first, last = (1e3 * statistics.median(part) for part in (lengths[: epochs // 10], lengths[-epochs // 10 :]))
        cells = [name, f"{epochs:,}", f"{first:.3g}", f"{last:.3g}", f"{float(rows[-1]['loss']):.3g}"]
        emit("epochs", ["Workload", "Epochs", "First tenth, ms an epoch", "Last tenth", "Loss"], cells)


def headline() -> list[str]:
    """Return the README's table. A row has the range of the ratios whose names match its pattern."""
    rows = {
        "Training a tiny network": "tiny, mpirun",
        "Training tabular networks": "(tabular|narrow), mpirun",
        "Training a chess network": "nnue, mpirun",
        "Training middling and wide dense networks": "(fashion|fashion-dense|medium|wide), mpirun",
        "Training 30 random configurations: the geometric mean": "random.*mean",
        "The worst of those": "random.*worst",
        "Loading CSV": "Loading CSV",
        "Loading Parquet": "Loading Parquet",
        "Predicting one row, from Go": "Package mlp.*one row",
        "Predicting many rows, from Go": "Package mlp.* rows",
    }
    lines = ["| Task | Speed over the fastest peer |", "|---|--:|"]
    for title, pattern in rows.items():
        found = [ratio for name, (ratio, _) in ratios.items() if re.match(pattern, name)]
        if found:
            ends = dict.fromkeys(f"{ratio:.1f}x" for ratio in (min(found), max(found)))
            lines.append(f"| {title} | {' to '.join(ends)} |")
    return lines


OTHERS = {"modes": compare_modes, "epochs": compare_epochs, "tasks": tasks.compare, "random": compare_at_random}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("convoy")
    parser.add_argument("fashion", type=Path)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--peers", type=lambda text: text.split(","), default=["jax", "torch", "torch-compile", "ddp"])
    parser.add_argument("--only", nargs="+", default=[*STEPS, *OTHERS], help="also shapes such as 300,96,5:200")
    parser.add_argument("--seed", type=int, default=4, help="of the random configurations")
    parser.add_argument("--page", type=Path, help="whose tables and chart to replace")
    parser.add_argument("--readme", type=Path, help="whose headline figures to replace")
    args = parser.parse_args()
    os.environ.update(OMPI_ALLOW_RUN_AS_ROOT="1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1")
    with tempfile.TemporaryDirectory() as folder:
        for name in args.only:
            if name in OTHERS:
                OTHERS[name](args, Path(folder))
            else:
                compare_training(args, name, Path(folder))
    if args.page:
        for section, lines in sections.items():
            page.replace_section(args.page, section, lines)
        args.page.with_suffix(".svg").write_text(page.chart(ratios))
    if args.readme:
        page.replace_section(args.readme, "speed", headline())


if __name__ == "__main__":
    main()
