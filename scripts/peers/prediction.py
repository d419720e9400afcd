"""Makes the models and the rows on which tasks.py times prediction."""

import argparse
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx_graphs
from contest import flags_of, train
from inputs import make_data, make_positions
from onnx_graphs import CHESS_FEATURES, MOST_PIECES
from train_peer import WORKLOADS

ROWS = 10_000  # that differ


@dataclass
class Case:
    """Its folder has graph.onnx and inputs.npz for the peer, and the same rows as rows for convoy."""

    kind: str  # as the program in predict/ has it
    model: Path
    many: int = 10**6
    table: str = ""  # the rows and their classes as CSV, if the commands are timed too


def finish(folder: Path, graph: bytes, inputs: dict[str, np.ndarray]) -> None:
    (folder / "graph.onnx").write_bytes(graph)
    np.savez(folder / "inputs.npz", allow_pickle=False, **inputs)


def export(args: argparse.Namespace, model: Path, *flags: str) -> Path:
    done = subprocess.run([args.convoy, "export", f"--model={model}", *flags], capture_output=True, text=True, check=True)
    return Path(done.stdout.strip())


def plain_network(name: str, args: argparse.Namespace, folder: Path) -> Case:
    import polars as pl

    data, out, table = make_data(name, WORKLOADS[name], args.fashion, folder), folder / "out", ""
    rows = np.load(data)["x"][:ROWS].astype(np.float32)
    if name == "tabular":
        table = pl.DataFrame(rows, orient="row").with_columns(y=np.load(data)["y"][:ROWS]).write_csv()
        data = folder / "table.csv"
        data.write_text(table)
    train(args, [], flags_of(WORKLOADS[name], data, 500), out)
    rows.tofile(folder / "rows")
    finish(folder, onnx_graphs.dense(out / "model.safetensors"), {"x": rows})
    return Case("matrix", out, 10**6 if name == "tabular" else 60_000, table)


def default_table(args: argparse.Namespace, folder: Path) -> Case:
    """Ten columns of numbers and three of text get an ensemble of four networks, with 24 bins a number."""
    import polars as pl

    rng = np.random.default_rng(0)
    numbers = rng.standard_normal((10, ROWS)).round(4)
    codes = [rng.integers(count, size=ROWS) for count in (4, 12, 40)]
    columns = {f"number{j}": x for j, x in enumerate(numbers)} | {
        f"text{j}": np.char.mod("kind%d", x) for j, x in enumerate(codes)
    }
    signal = np.sin(2 * numbers[0]) + numbers[1] * numbers[2] + np.cos(codes[2]) + rng.standard_normal(ROWS) / 2
    pl.DataFrame(columns | {"y": np.digitize(signal, [-0.5, 0.5])}).write_csv(folder / "rows")
    subprocess.run([args.convoy, "train", "--data", folder / "rows", "--out", folder / "out"], capture_output=True, check=True)
    finish(folder, export(args, folder / "out", "--format=onnx").read_bytes(), {name: x[:, None] for name, x in columns.items()})
    return Case("columns", folder / "out", table=(folder / "rows").read_text())


def sparse_rows(args: argparse.Namespace, folder: Path) -> Case:
    """Each row has 30 of 50,000 indices."""
    rng, length = np.random.default_rng(0), 30
    indices = np.sort([1 + rng.choice(50_000, length, replace=False) for _ in range(ROWS)]).astype(np.int32)
    values = rng.uniform(0.1, 1, indices.shape).round(3)
    with (folder / "rows").open("w") as file:
        for row, own in zip(indices.tolist(), values.tolist(), strict=True):
            print(f"{row[0] % 2} " + " ".join(f"{i}:{x}" for i, x in zip(row, own, strict=True)), file=file)
    train(args, [], ["--hidden=64,64", "--sparse", "--steps=200", "--loss=xent", f"--data={folder / 'rows'}"], folder / "out")
    graph = onnx_graphs.sparse(folder / "out/model.safetensors", length)
    finish(folder, graph, {"indices": indices, "values": values[:, None].astype(np.float32)})
    return Case("lists", folder / "out")


def inputs_of(fen: str) -> list[list[int]]:
    """Return the rows of the table for the side to move and for the other, with the usual king buckets."""
    board, mover = fen.split()
    letters = "".join("1" * int(c) if c.isdigit() else c for c in board.replace("/", ""))
    pieces = {place ^ 56: "PNBRQKpnbrqk".index(c) for place, c in enumerate(letters) if c != "1"}
    views = []
    for side in (0, 1) if mover == "w" else (1, 0):
        king = next(square for square, piece in pieces.items() if piece == 6 * side + 5) ^ 56 * side
        mirror = 7 * (king % 8 >= 4)
        first = CHESS_FEATURES * (king // 8 * 4 + (king ^ mirror) % 8)
        view = [first + (piece + 6 * side) % 12 * 64 + (square ^ 56 * side ^ mirror) for square, piece in pieces.items()]
        views.append(view + [-1] * (MOST_PIECES - len(view)))
    return views


def chess_network(integers: bool, args: argparse.Namespace, folder: Path) -> Case:
    """The peer gets each position's inputs ready, and convoy gets its FEN."""
    data, out = make_positions(folder / "positions.txt", ROWS), folder / "out"
    train(args, [], [*flags_of(WORKLOADS["nnue"], data, 20), "--batch=1024"], out)
    fens = [line.partition(" |")[0] for line in data.read_text().splitlines()]
    (folder / "rows").write_text("\n".join(fens))
    inputs, exported = np.array([inputs_of(fen) for fen in fens], np.int32), export(args, out)
    heads = ((inputs[:, 0] >= 0).sum(1, keepdims=True) - 1) * 8 // MOST_PIECES
    finish(folder, onnx_graphs.chess(exported, integers), {"inputs": inputs, "heads": heads})
    return Case("positions", exported if integers else out, 200_000)  # a million take the peer ten seconds


CASES: dict[str, Callable[[argparse.Namespace, Path], Case]] = {
    "tabular": partial(plain_network, "tabular"),
    "fashion": partial(plain_network, "fashion"),
    "the default for a table": default_table,
    "LIBSVM": sparse_rows,
    "nnue": partial(chess_network, False),
    "nnue in integers": partial(chess_network, True),
}
