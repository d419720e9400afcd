"""The strongest peers on a GPU: JAX with its whole loop compiled, and PyTorch, plain and through torch.compile, with fused
Adam and replayed as a CUDA graph.

A shape is LAYERS:BATCH (a ReLU classifier), or nnue:BATCH. Batches are ready on the GPU, and are not shuffled.
With bf16 the weights and moments stay float32.
"""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from train_peer import FEATURES_PER_SIDE

BATCHES = 4
TABLE = (24576, 256)
# Runs so many rounds of all batches, and returns the loss.
Run = Callable[[int], float]


def problem(shape: str) -> tuple[list[tuple[int, int]], np.ndarray, np.ndarray]:
    layers, size = shape.split(":")
    rng, batch = np.random.default_rng(0), int(size)
    if layers == "nnue":
        x = rng.integers(TABLE[0], size=(BATCHES, batch, 2, FEATURES_PER_SIDE))
        return [(2 * TABLE[1], 16), (16, 32), (32, 1)], x, rng.random((BATCHES, batch, 1), dtype=np.float32)
    widths = list(map(int, layers.split(",")))
    inputs = rng.standard_normal((BATCHES, batch, widths[0]), dtype=np.float32)
    return list(pairwise(widths)), inputs, inputs[..., : widths[-1]].argmax(-1)


def torch_run(shape: str, precision: str, compiled: bool) -> Run:
    import torch
    from torch import nn

    torch.backends.cuda.matmul.allow_tf32 = precision != "f32"
    sizes, *arrays = problem(shape)
    xs, ys = (torch.from_numpy(a).cuda() for a in arrays)
    dense = nn.ModuleList(nn.Linear(*size) for size in sizes).cuda()
    table = nn.Parameter(0.05 * torch.randn(*TABLE, device="cuda")) if shape.startswith("nnue") else None

    def loss(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        if table is not None:
            x = nn.functional.embedding_bag(x.flatten(0, 1), table, mode="sum").reshape(len(x), -1).clamp(0, 1)
        with torch.autocast("cuda", torch.bfloat16, enabled=precision == "bf16", cache_enabled=False):
            for layer in dense[:-1]:
                x = layer(x).relu() if table is None else layer(x).clamp(0, 1)
            x = dense[-1](x).float()
        return nn.functional.cross_entropy(x, y) if table is None else nn.functional.mse_loss(x.sigmoid(), y)

    forward = torch.compile(loss, dynamic=False) if compiled else loss
    optimizer = torch.optim.Adam([*dense.parameters()] + [table] * (table is not None), 1e-3, fused=True, capturable=True)

    def one_round() -> torch.Tensor:
        for x, y in zip(xs, ys, strict=True):
            optimizer.zero_grad()
            value = forward(x, y)
            value.backward()
            optimizer.step()
        return value.detach()

    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        one_round()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph):
        last = one_round()

    def run(rounds: int, _used_by_the_graph: object = (xs, ys, dense, table, optimizer)) -> float:
        for _ in range(rounds):
            graph.replay()
        return float(last)

    return run


def jax_run(shape: str, precision: str) -> Run:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_default_matmul_precision", "highest" if precision == "f32" else "default")
    sizes, *arrays = problem(shape)
    xs, ys = map(jnp.asarray, arrays)
    rng, sparse, kind = np.random.default_rng(0), shape.startswith("nnue"), jnp.bfloat16 if precision == "bf16" else jnp.float32
    dense = [(jnp.asarray(rng.standard_normal(s, np.float32) / s[0] ** 0.5), jnp.zeros(s[1])) for s in sizes]
    params = dense, jnp.asarray(0.05 * rng.standard_normal(TABLE, np.float32)) if sparse else None

    def loss(p: Any, x: Any, y: Any) -> Any:
        x = (p[1][x].sum(2).reshape(len(x), -1).clip(0, 1) if sparse else x).astype(kind)
        for i, (weight, bias) in enumerate(p[0]):
            x = x @ weight.astype(kind) + bias.astype(kind)
            x = x.astype(jnp.float32) if i == len(sizes) - 1 else x.clip(0, 1) if sparse else jax.nn.relu(x)
        if sparse:
            return ((jax.nn.sigmoid(x) - y) ** 2).mean()
        return -jnp.take_along_axis(jax.nn.log_softmax(x), y[:, None], 1).mean()

    def step(state: Any, batch: Any) -> Any:
        p, m, v, t = state
        value, g = jax.value_and_grad(loss)(p, *batch)
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
        v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
        rate = 1e-3 * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
        return (jax.tree.map(lambda p, m, v: p - rate * m / (jnp.sqrt(v) + 1e-8), p, m, v), m, v, t + 1), value

    def four_rounds(state: Any, xs: Any, ys: Any) -> Any:
        return jax.lax.scan(lambda s, _: jax.lax.scan(step, s, (xs, ys), unroll=True), state, length=4)

    loop = jax.jit(four_rounds, donate_argnums=0)
    state = params, jax.tree.map(jnp.zeros_like, params), jax.tree.map(jnp.zeros_like, params), jnp.ones(())

    def run(rounds: int) -> float:
        nonlocal state
        for _ in range(rounds // 4):
            state, values = loop(state, xs, ys)
        return float(values[-1, -1])

    return run


def time_run(run: Run) -> tuple[float, float]:
    """Return the seconds of a step, as the median of three stretches, and the loss."""
    rounds, times = 4, []
    for _ in range(4):
        start = time.perf_counter()
        loss = run(rounds)
        times.append((time.perf_counter() - start) / rounds / BATCHES)
        rounds = 4 * max(1, int(0.01 / times[0] / BATCHES))
    return float(np.median(times[1:])), loss


def serve(peer: str, precision: str, shapes: list[str], requests: Connection) -> None:
    """Compile all shapes and say so. Then time each shape that is asked for."""
    os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false", TORCHINDUCTOR_COMPILE_THREADS="2")
    runs = {}
    for shape in shapes:
        runs[shape] = jax_run(shape, precision) if peer == "jax" else torch_run(shape, precision, peer == "torch-compile")
        runs[shape](4)
    requests.send(None)
    with suppress(EOFError):
        while True:
            requests.send(time_run(runs[requests.recv()]))
