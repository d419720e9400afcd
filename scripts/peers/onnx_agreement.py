"""Checks that ONNX Runtime agrees with convoy predict, for the default model of each table in a folder.

    python onnx_agreement.py BINARY FOLDER [NAME...]

FOLDER has NAME-train.csv.gz and NAME-test.csv.gz for each set. Its sets.json gives, by name, the "target", whether
that holds "classes", whether the files have a "header", and the columns to "ignore".
It prints each set's largest difference: of a probability, or of a prediction over the predictions' deviation.
"""

import io
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd

TOLERANCE = 1e-4


def read(path: Path, has_header: bool) -> pd.DataFrame:
    """Returns a table with its columns named as convoy names them. pandas would also take None for a missing word."""
    missing = ["", "?", "NA", "N/A", "NaN", "nan", "null"]
    table = pd.read_csv(path, header=0 if has_header else None, skipinitialspace=True, na_values=missing, keep_default_na=False)
    return table.rename(columns=lambda name: name.strip() if has_header else str(name + 1))


def difference(binary: str, folder: Path, name: str, spec: dict[str, Any], out: str) -> float:
    def convoy(*arguments: str | Path) -> bytes:
        done = subprocess.run([binary, *arguments], capture_output=True)
        if done.returncode != 0:
            sys.exit(done.stderr.decode())
        return done.stdout

    training, test = (folder / f"{name}-{part}.csv.gz" for part in ("train", "test"))
    ignored = ["--ignore", ",".join(spec["ignore"])] if spec["ignore"] else []
    probabilities = ["--probabilities"] if spec["classes"] else []
    convoy("train", "--data", training, "--target", spec["target"], "--out", out, *ignored)
    written = convoy("predict", "--model", out, "--data", test, *probabilities)
    wanted = pd.read_csv(io.BytesIO(written))

    session = onnxruntime.InferenceSession(convoy("export", "--model", out, "--format", "onnx").decode().strip())
    table = read(test, spec["header"])
    outputs = session.run(None, {column.name: table[[column.name]].values.tolist() for column in session.get_inputs()})
    if spec["classes"]:
        return float(np.abs(outputs[1] - wanted.values[:, 1:].astype(float)).max())
    return float(np.abs(outputs[0] - wanted.values).max() / wanted.values.std())


def main(binary: str, folder: Path, names: list[str]) -> bool:
    sets = json.loads((folder / "sets.json").read_text())
    agrees = True
    for name in names or sets:
        with tempfile.TemporaryDirectory() as out:
            largest = difference(binary, folder, name, sets[name], out)
        print(f"{name}: {largest:.1e}", flush=True)
        agrees = agrees and largest <= TOLERANCE
    return agrees


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    sys.exit(0 if main(sys.argv[1], Path(sys.argv[2]), sys.argv[3:]) else f"a difference is above {TOLERANCE}")
