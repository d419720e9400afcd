"""Trains on with PyTorch from a checkpoint that has taken one step at a rate of 0, for the tests that compare them.

    python continue_run.py lora|nnue CHECKPOINT DATA.csv OUT.safetensors

It takes 12 steps of AdamW, at a rate of 0.01, on batches of 16 rows in the file's order.
"""

import csv
import sys
from collections.abc import Callable

import torch
from safetensors.torch import load_file, save_file

STEPS, BATCH, RATE = 12, 16, 0.01
Tensors = dict[str, torch.Tensor]
Rows = list[list[str]]


def lora_loss(p: Tensors, rows: Rows) -> torch.Tensor:
    """A tanh network with one hidden layer, and the mean squared error of the last column."""
    table = torch.tensor([[float(field) for field in row] for row in rows], dtype=torch.float64)
    x = table[:, :-1]
    for n in range(2):
        update = x @ p[f"adapters.{n}.down.weight"].T @ p[f"adapters.{n}.up.weight"].T
        x = x @ p[f"layers.{n}.weight"].T + p[f"layers.{n}.bias"] + update
        x = x.tanh() if n == 0 else x
    return (x - table[:, -1:]).square().mean()


def features(fen: str, side: int) -> list[int]:
    ranks = reversed(fen.split()[0].split("/"))
    board = "".join("." * int(c) if c.isdigit() else c for rank in ranks for c in rank)
    flip = 56 * side
    flip ^= 7 * (board.index("Kk"[side]) % 8 > 3)
    rank, file = divmod(board.index("Kk"[side]) ^ flip, 8)
    return [
        768 * (4 * rank + file) + 384 * (c.islower() != side) + 64 * "pnbrqk".index(c.lower()) + (square ^ flip)
        for square, c in enumerate(board)
        if c != "."
    ]


def whole(x: torch.Tensor, scale: int) -> torch.Tensor:
    return (x * scale).round().detach() + (x * scale - (x * scale).detach())


def clipped(x: torch.Tensor) -> torch.Tensor:
    return torch.where((x > 0) & (x < 1), x, x.detach().clamp(0, 1))


def nnue_loss(p: Tensors, rows: Rows) -> torch.Tensor:
    """King buckets, a factorizer, pairwise accumulators, one hidden layer and 8 heads, all quantised."""
    losses = []
    for fen, score, result in rows:
        mover, halves = int(fen.split()[1] == "b"), []
        for side in (mover, 1 - mover):
            inputs = torch.tensor(features(fen, side))
            active = p["layers.0.weight"][:, inputs] + p["layers.0.shared"][:, inputs % 768]
            first, second = clipped((whole(active, 255).sum(1) + whole(p["layers.0.bias"], 255)) * (1 / 255)).chunk(2)
            halves.append(first * second)
        x, head = torch.cat(halves), (len(inputs) - 1) // 4
        for n in (1, 2):
            weight, bias = (p[f"layers.{n}.{part}"][head] + p[f"layers.{n}.{part}"][8] for part in ("weight", "bias"))
            x = whole(weight, 64) / 64 @ x + whole(bias, 255 * 64) / (255 * 64)
            x = clipped(x) if n == 1 else x
        white = 0.75 * torch.tensor(int(score) / 400, dtype=torch.float64).sigmoid() + 0.25 * float(result)
        losses.append((x.sigmoid() - (1 - white if mover else white)).square())
    return torch.cat(losses).mean()


def train(p: Tensors, decays: dict[str, float], loss: Callable[[Tensors, Rows], torch.Tensor], rows: Rows) -> None:
    groups = [{"params": [p[name].requires_grad_()], "weight_decay": decay} for name, decay in decays.items()]
    optimizer = torch.optim.AdamW(groups, lr=RATE)
    for step in range(STEPS):
        optimizer.zero_grad()
        loss(p, rows[step * BATCH :][:BATCH]).backward()
        optimizer.step()


def main(kind: str, checkpoint: str, data: str, out: str) -> None:
    p = {name: x for name, x in load_file(checkpoint).items() if name.startswith(("layers", "adapters"))}
    with open(data) as file:
        rows = list(csv.reader(file))[1:]
    if kind == "lora":
        train(p, {name: 0.01 for name in p if name.startswith("adapters")}, lora_loss, rows)
        for n in range(2):
            p[f"layers.{n}.weight"] += p.pop(f"adapters.{n}.up.weight") @ p.pop(f"adapters.{n}.down.weight")
    else:
        train(p, {name: 0.1 if name.startswith("layers.0") else 0.5 for name in p}, nnue_loss, rows)
    save_file({name: x.detach() for name, x in p.items()}, out)


if __name__ == "__main__":
    main(*sys.argv[1:])
