"""The data and the random configurations that compare.py times."""

import gzip
import math
import random
from pathlib import Path

import numpy as np
from train_peer import BATCHES, FEATURES_PER_SIDE, Workload


def make_data(name: str, w: Workload, fashion: Path, folder: Path) -> Path:
    path, rng = folder / "data.npz", np.random.default_rng(0)
    if w.sparse:
        return make_positions(folder / "positions.txt", BATCHES * w.batch)
    if name == "fashion":
        x, y = (
            np.frombuffer(gzip.decompress((fashion / f"train-{part}-ubyte.gz").read_bytes()), np.uint8, offset=offset)
            for part, offset in (("images-idx3", 16), ("labels-idx1", 8))
        )
        np.savez(path, x=x.reshape(-1, 784), y=y)
        return path
    rows = max(BATCHES * w.batch, 2**20 // max(w.layers[0], w.layers[-1]), 2 * w.layers[-1])
    inputs = rng.standard_normal((rows, w.layers[0]), np.float32)
    outputs = inputs[:, : w.layers[-1]]
    if w.layers[-1] > w.layers[0]:
        outputs = np.sin(inputs @ rng.standard_normal((w.layers[0], w.layers[-1]), np.float32))
    if w.loss == "xent":
        np.savez(path, x=inputs, y=np.concatenate([np.arange(w.layers[-1]), outputs.argmax(1)[w.layers[-1] :]]))
    else:
        np.savez(path, x=inputs, y=np.sin(outputs) ** 2)
    return path


def make_positions(path: Path, rows: int) -> Path:
    """Strew pieces at random, which spreads the inputs over the whole table as the peers' are."""
    rng = random.Random(0)
    with path.open("w") as file:
        for _ in range(rows):
            pieces = ["K", "k", *rng.choices("PNBRQpnbrq", k=FEATURES_PER_SIDE - 2)]
            board = "".join(rng.sample(pieces + ["1"] * (64 - len(pieces)), 64))
            score = sum(100 if piece.isupper() else -100 for piece in pieces)
            file.write(f"{'/'.join(board[i : i + 8] for i in range(0, 64, 8))} {rng.choice('wb')} | {score}\n")
    return path


def draw_configurations(count: int, seed: int) -> list[tuple[str, str]]:
    """Return workloads, each with an instruction set. Widths and batches are uniform in their logarithms."""
    rng, drawn = random.Random(seed), []

    def size(most: int) -> int:
        return round(math.exp(rng.uniform(0, math.log(most))))

    for i in range(count):
        loss, optimizer = ("xent", "mse", "bce")[i % 3], ("adam", "sgd", "adamw", "momentum")[i % 4]
        activation = ("relu", "crelu", "sigmoid", "tanh", "gelu", "identity")[i // 2 % 6]
        widths = [size(2000) for _ in range(rng.randint(2, 9))]
        widths[-1] = max(widths[-1], 2) if loss == "xent" else widths[-1]
        settings = (",".join(map(str, widths)), size(8192), loss, optimizer, activation, "f64" if i % 5 == 4 else "f32")
        drawn.append((":".join(map(str, settings)), "avx2" if rng.random() < 0.3 else ""))
    return drawn
