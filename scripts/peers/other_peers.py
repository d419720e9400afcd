"""The peers for loading and predicting. Prints one JSON line.

python other_peers.py load FILE.csv
python other_peers.py predict RUN_FOLDER ROWS.f32
"""

import json
import sys
import time

import numpy as np


def load(path: str) -> dict[str, float]:
    import pandas as pd

    start = time.perf_counter()
    pd.read_csv(path)
    return {"load_seconds": time.perf_counter() - start}


def predict(folder: str, path: str) -> dict[str, float]:
    """Time the best of several block sizes, on rows that are scaled beforehand."""
    import torch
    from safetensors import safe_open

    with safe_open(f"{folder}/model.safetensors", "pt") as file:
        inputs = json.loads(file.metadata()["preprocessing"])["inputs"]
        layers = [[file.get_tensor(f"layers.{i}.{part}") for part in ("weight", "bias")] for i in range(len(file.keys()) // 2)]
    rows = torch.from_numpy(np.fromfile(path, np.float32).reshape(-1, len(inputs)))
    rows = (rows - torch.tensor([c.get("centre", 0.0) for c in inputs])) * torch.tensor([float(c["scale"]) for c in inputs])

    def forward(x: torch.Tensor) -> torch.Tensor:
        for layer in layers[:-1]:
            x = torch.nn.functional.linear(x, *layer).relu_()
        return torch.nn.functional.linear(x, *layers[-1]).softmax(1)

    best = 0.0
    with torch.inference_mode():
        for block in [1024, 4096, len(rows)] * 5:
            start = time.perf_counter()
            probabilities = torch.cat([forward(x) for x in rows.split(block)])
            best = max(best, len(rows) / (time.perf_counter() - start))
    return {"rows_per_second": best, "confidence": float(probabilities.amax(1).mean())}


if __name__ == "__main__":
    print(json.dumps(load(sys.argv[2]) if sys.argv[1] == "load" else predict(sys.argv[2], sys.argv[3])))
