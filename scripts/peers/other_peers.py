"""What tasks.py times beside convoy. A task that is not timed as a whole process prints its seconds as JSON.

python other_peers.py matrix RUN ROWS.f32 | predict RUN FILE.csv | evaluate RUN FILE.csv
python other_peers.py start FILE | checkpoint RUN FILE | export RUN FILE
"""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file


def seconds_of(work: Callable[[], object], times: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(times):
        work()
    return (time.perf_counter() - start) / times


class Model:
    """A ReLU classifier that convoy trained on numbers."""

    def __init__(self, folder: str) -> None:
        with safe_open(f"{folder}/model.safetensors", "pt") as file:
            inputs, count = json.loads(file.metadata()["preprocessing"])["inputs"], len(file.keys()) // 2
            self.layers = [[file.get_tensor(f"layers.{i}.{part}") for part in ("weight", "bias")] for i in range(count)]
        self.centre, self.scale = (torch.tensor([float(c.get(key, 0)) for c in inputs]) for key in ("centre", "scale"))

    def scaled(self, rows: np.ndarray) -> torch.Tensor:
        return (torch.from_numpy(rows.reshape(-1, len(self.scale))) - self.centre) * self.scale

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for layer in self.layers[:-1]:
            x = torch.nn.functional.linear(x, *layer).relu_()
        return torch.nn.functional.linear(x, *self.layers[-1]).softmax(1)

    def in_blocks(self, rows: torch.Tensor, block: int = 4096) -> torch.Tensor:
        return self.forward(rows) if len(rows) <= block else torch.cat([self.forward(x) for x in rows.split(block)])


@torch.inference_mode()
def matrix(folder: str, path: str) -> None:
    """Time the best of several block sizes, on rows that are scaled beforehand."""
    model = Model(folder)
    rows = model.scaled(np.fromfile(path, np.float32))
    best = min(seconds_of(partial(model.in_blocks, rows, block), 1 + 1000 // len(rows)) for block in [1024, 4096] * 3)
    print(json.dumps({"seconds": best, "result": float(model.in_blocks(rows).amax(1).mean())}))


@torch.inference_mode()
def apply_to_csv(folder: str, path: str) -> tuple[np.ndarray, np.ndarray]:
    import pandas as pd

    model, table = Model(folder), pd.read_csv(path, dtype=np.float32).to_numpy(copy=True)
    return model.in_blocks(model.scaled(table[:, :-1])).numpy(), table[:, -1]


def predict(folder: str, path: str) -> None:
    import pandas as pd

    probabilities, _ = apply_to_csv(folder, path)
    pd.DataFrame(probabilities, index=probabilities.argmax(1)).to_csv(sys.stdout)


def evaluate(folder: str, path: str) -> None:
    probabilities, classes = apply_to_csv(folder, path)
    print(json.dumps({"test_accuracy": float((probabilities.argmax(1) == classes).mean())}))


def save_durably(state: Any, path: str) -> None:
    with open(path + ".new", "wb") as file:
        torch.save(state, file)
        file.flush()
        os.fsync(file.fileno())
    os.replace(path + ".new", path)


def start(path: str) -> None:
    net, x = torch.nn.Sequential(torch.nn.Linear(1, 8), torch.nn.ReLU(), torch.nn.Linear(8, 1)), torch.randn(64, 1)
    torch.nn.functional.mse_loss(net(x), x.sin() ** 2).backward()
    torch.optim.Adam(net.parameters()).step()
    save_durably(net.state_dict(), path)


def checkpoint(folder: str, path: str) -> None:
    state = {name: tensor.clone() for name, tensor in load_file(f"{folder}/checkpoint.safetensors").items()}
    print(json.dumps({"seconds": statistics.mean(seconds_of(partial(save_durably, state, path)) for _ in range(20))}))


def export(folder: str, path: str) -> None:
    weights = load_file(f"{folder}/model.safetensors")
    save_file({name: (255 * tensor).round().clamp(-32767, 32767).to(torch.int16) for name, tensor in weights.items()}, path)


if __name__ == "__main__":
    tasks: list[Callable[..., None]] = [matrix, predict, evaluate, start, checkpoint, export]
    {task.__name__: task for task in tasks}[sys.argv[1]](*sys.argv[2:])
