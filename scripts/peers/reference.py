"""Trains with PyTorch as convoy train would, for the tests that compare them.

    python reference.py FOLDER "FLAGS" "FLAGS" ...

For the flags of case N it writes N.npz, N-init.safetensors and N-trained.safetensors.
"""

import argparse
import math
import sys
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional

ROWS, INPUTS, OUTPUTS = 203, 19, 3
ACTIVATIONS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "relu": torch.relu,
    "crelu": lambda x: x.clamp(0, 1),
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "gelu": functional.gelu,
    "identity": lambda x: x,
}
LOSSES: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    "mse": functional.mse_loss,
    "xent": functional.cross_entropy,
    "bce": functional.binary_cross_entropy_with_logits,
}


def parse(flags: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    for name in ("hidden", "activation", "loss", "optimizer", "schedule", "precision", "freeze"):
        parser.add_argument(f"--{name}")
    for name in ("lr", "momentum", "weight-decay", "clip"):
        parser.add_argument(f"--{name}", type=float)
    for name in ("batch", "steps", "warmup"):
        parser.add_argument(f"--{name}", type=int, default=0)
    parser.add_argument("--betas", type=lambda text: tuple(map(float, text.split(","))))
    return parser.parse_args(flags.split())


def train(stem: str, args: argparse.Namespace) -> None:
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64 if args.precision == "f64" else torch.float32)
    x = torch.randn(ROWS, INPUTS)
    y = x[:, :OUTPUTS].argmax(1) if args.loss == "xent" else x[:, :OUTPUTS].sigmoid()
    np.savez(f"{stem}.npz", x=x.numpy(), y=y.numpy())

    widths = [INPUTS, *map(int, args.hidden.split(",")), OUTPUTS]
    layers = nn.ModuleList(nn.Linear(*shape) for shape in pairwise(widths))
    save_file(layers.state_dict(prefix="layers."), f"{stem}-init.safetensors")
    if args.freeze:
        layers[int(args.freeze)].requires_grad_(False)
    settings = {name: getattr(args, name) for name in ("lr", "momentum", "betas", "weight_decay") if getattr(args, name)}
    optimizer = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[args.optimizer](
        layers.parameters(), **settings
    )

    def factor(step: int) -> float:
        if step < args.warmup:
            return (step + 1) / args.warmup
        return (1 + math.cos(math.pi * (step - args.warmup) / (args.steps - args.warmup))) / 2 if args.schedule else 1

    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
    batches = list(zip(x.split(args.batch), y.split(args.batch), strict=True))
    for step in range(args.steps):
        values, targets = batches[step % len(batches)]
        for layer in layers[:-1]:
            values = ACTIVATIONS[args.activation](layer(values))
        optimizer.zero_grad()
        LOSSES[args.loss](layers[-1](values), targets).backward()
        if args.clip:
            nn.utils.clip_grad_norm_(layers.parameters(), args.clip)
        optimizer.step()
        schedule.step()
    save_file(layers.state_dict(prefix="layers."), f"{stem}-trained.safetensors")


if __name__ == "__main__":
    for number, flags in enumerate(sys.argv[2:]):
        train(f"{sys.argv[1]}/{number}", parse(flags))
