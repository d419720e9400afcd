"""Trains with PyTorch as convoy train would, for the tests that compare them.

    python reference.py FOLDER "FLAGS" "FLAGS" ...

For the flags of case N it writes N.npz, N-init.safetensors and N-trained.safetensors.
--stored, which convoy does not have, is the type of the first weights. --weight must be 1: the first column.
"""

import argparse
import math
import sys
from collections.abc import Callable, Iterable
from itertools import pairwise

import numpy as np
import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel

ROWS, INPUTS, OUTPUTS = 203, 19, 3
ACTIVATIONS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "relu": torch.relu,
    "crelu": lambda x: x.clamp(0, 1),
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "gelu": functional.gelu,
    "silu": functional.silu,
    "identity": lambda x: x,
}
LOSSES: dict[str, Callable[..., torch.Tensor]] = {
    "mse": functional.mse_loss,
    "xent": functional.cross_entropy,
    "bce": functional.binary_cross_entropy_with_logits,
    "sigmoid-mse": lambda z, y, **options: functional.mse_loss(z.sigmoid(), y, **options),
    "huber": functional.huber_loss,
}


class Lion(torch.optim.Optimizer):
    """The optimiser of Chen et al. (2023), which PyTorch lacks."""

    def __init__(
        self, params: Iterable[torch.Tensor], lr: float, betas: tuple[float, float] = (0.9, 0.99), weight_decay: float = 0
    ) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "weight_decay": weight_decay})

    def step(self) -> None:
        for group in self.param_groups:
            first, second = group["betas"]
            for p in (p for p in group["params"] if p.grad is not None):
                moment = self.state[p].setdefault("moment", torch.zeros_like(p))
                p.data.mul_(1 - group["lr"] * group["weight_decay"])
                p.data.sub_(p.grad.lerp(moment, first).sign(), alpha=group["lr"])
                moment.lerp_(p.grad, 1 - second)


OPTIMIZERS = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "lion": Lion}
HALVES = {"F16": torch.float16, "BF16": torch.bfloat16}


def scramble(x: np.ndarray) -> np.ndarray:
    x = (x ^ x >> 16) * np.uint32(0x7FEB352D)
    return (x ^ x >> 15) * np.uint32(0x846CA68B)


def dropout(values: torch.Tensor, chance: float, step: int, rows: torch.Tensor, layer: int) -> torch.Tensor:
    """PyTorch's dropout, with the mask that kernels/dropout.go defines for seed 0."""
    unit_step, layer_step = np.uint32(0x9E3779B9), np.array([0x632BE5AB], np.uint32)
    key = layer_step
    for word in (0, 0, 0, step):
        key = scramble(key + np.uint32(word))
    row_keys = scramble(key + rows.numpy().astype(np.uint32) * unit_step)
    units = np.arange(values.shape[1], dtype=np.uint32) * unit_step + np.uint32(layer) * layer_step
    kept = scramble(row_keys[:, None] + units).view(np.int32) > int(chance * 2**32) - 2**31
    return values * torch.from_numpy(kept) / (1 - chance)


class Average:
    """PyTorch's averaged model, updated after the steps that convoy's is, and after the last."""

    def __init__(self, layers: nn.Module, decay: float, steps: int) -> None:
        self.decay, self.steps, self.kept = decay, steps, 1.0
        self.interval = max(1, min(int(1 / (1 - decay) / 8), 32))
        self.model = AveragedModel(layers, avg_fn=lambda mean, latest, _: mean.lerp(latest, 1 - self.kept))

    def follow(self, layers: nn.Module, step: int) -> None:
        self.kept *= min(self.decay, step / (step + 9))
        if step % self.interval == 0 or step == self.steps:
            self.model.update_parameters(layers)
            self.kept = 1


def parse(flags: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    for name in ("hidden", "activation", "loss", "optimizer", "schedule", "precision", "freeze", "stored", "class-weight"):
        parser.add_argument(f"--{name}")
    for name in ("lr", "momentum", "weight-decay", "clip", "dropout", "average"):
        parser.add_argument(f"--{name}", type=float)
    for name in ("batch", "steps", "warmup", "weight"):
        parser.add_argument(f"--{name}", type=int, default=0)
    parser.add_argument("--betas", type=lambda text: tuple(map(float, text.split(","))))
    return parser.parse_args(flags.split())


def train(stem: str, args: argparse.Namespace) -> None:
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64 if args.precision == "f64" else torch.float32)
    x = torch.randn(ROWS, INPUTS)
    y = x[:, :OUTPUTS].argmax(1) if args.loss == "xent" else x[:, :OUTPUTS].sigmoid()
    if args.loss == "huber":  # so that errors fall on both sides of its bend
        y = 4 * y - 2
    given = torch.randint(4, (ROWS,)) / 2 if args.weight else torch.ones(ROWS)
    np.savez(f"{stem}.npz", x=torch.column_stack([given, x] if args.weight else [x]).numpy(), y=y.numpy())
    weights = given / given.mean()
    if args.class_weight:
        weights *= ROWS / (OUTPUTS * y.bincount(weights))[y]
    weights = weights.float()  # as convoy stores them

    widths = [INPUTS, *map(int, args.hidden.split(",")), OUTPUTS]
    layers = nn.ModuleList(nn.Linear(*shape) for shape in pairwise(widths))
    stored = layers.to(HALVES[args.stored]) if args.stored else layers
    save_file(stored.state_dict(prefix="layers."), f"{stem}-init.safetensors")
    layers.to(torch.get_default_dtype())
    if args.freeze:
        layers[int(args.freeze)].requires_grad_(False)
    settings = {name: getattr(args, name) for name in ("lr", "momentum", "betas", "weight_decay") if getattr(args, name)}
    optimizer = OPTIMIZERS[args.optimizer](layers.parameters(), **settings)

    def factor(step: int) -> float:
        if step < args.warmup:
            return (step + 1) / args.warmup
        return (1 + math.cos(math.pi * (step - args.warmup) / (args.steps - args.warmup))) / 2 if args.schedule else 1

    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
    activations = args.activation.split(",")
    batches = torch.arange(ROWS).split(args.batch)
    average = Average(layers, args.average or 0, args.steps)
    for step in range(args.steps):
        rows = batches[step % len(batches)]
        values, targets = x[rows], y[rows]
        for i, layer in enumerate(layers[:-1]):
            values = ACTIVATIONS[activations[min(i, len(activations) - 1)]](layer(values))
            if args.dropout:
                values = dropout(values, args.dropout, step, rows, i)
        optimizer.zero_grad()
        losses = LOSSES[args.loss](layers[-1](values), targets, reduction="none")
        (losses.view(len(rows), -1).mean(1) * weights[rows]).mean().backward()
        if args.clip:
            nn.utils.clip_grad_norm_(layers.parameters(), args.clip)
        optimizer.step()
        schedule.step()
        average.follow(layers, step + 1)
    trained = average.model.module if args.average else layers
    save_file(trained.state_dict(prefix="layers."), f"{stem}-trained.safetensors")


if __name__ == "__main__":
    for number, flags in enumerate(sys.argv[2:]):
        train(f"{sys.argv[1]}/{number}", parse(flags))
