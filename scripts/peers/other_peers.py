"""What tasks.py times PyTorch on. A task that is not timed as a whole process prints its seconds as JSON.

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

import torch
from safetensors.torch import load_file, save_file


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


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
    tasks: list[Callable[..., None]] = [start, checkpoint, export]
    {task.__name__: task for task in tasks}[sys.argv[1]](*sys.argv[2:])
