"""Compares the test error of convoy's defaults with that of CatBoost's on real tables, and prints a Markdown table.

    python tables.py CONVOY FOLDER [NAME...] [--recorded]

FOLDER has NAME-train.csv.gz and NAME-test.csv.gz for each set, and sets.json, which maps each NAME to its "target",
the columns to "ignore", and whether it has "classes" and a "header". The error is the RMSE, or the log loss of classes.
The seconds cover reading, training and predicting. With --recorded, CatBoost is not run: its error is then the one that
sets.json has under "catboost".
"""

import argparse
import io
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd


@dataclass
class Table:
    """A set's files, and how to read them."""

    train: Path
    test: Path
    target: str
    ignore: list[str]
    classes: bool
    header: bool

    def read(self, path: Path) -> tuple[pd.DataFrame, pd.Series]:
        rows = pd.read_csv(path, header=0 if self.header else None, skipinitialspace=True, na_values="?")
        rows.columns = [name.strip() if self.header else str(name + 1) for name in rows.columns]
        target = rows.pop(self.target)
        return rows.drop(columns=self.ignore), target.astype(str) if self.classes else target


def by_convoy(convoy: str, table: Table) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        train = [convoy, "train", "--data", str(table.train), "--target", table.target, "--out", folder]
        if table.ignore:
            train += ["--ignore", ",".join(table.ignore)]
        subprocess.run([*train, "--log-level", "error"], check=True, capture_output=True)
        predict = [convoy, "predict", "--data", str(table.test), "--model", folder]
        if table.classes:
            predict.append("--probabilities")
        printed = subprocess.run(predict, check=True, capture_output=True).stdout
    return pd.read_csv(io.BytesIO(printed)).rename(columns=lambda name: name.removeprefix("p_"))


def by_catboost(table: Table) -> pd.DataFrame:
    from catboost import CatBoostClassifier, CatBoostRegressor

    known, target = table.read(table.train)
    new, _ = table.read(table.test)
    text = list(known.select_dtypes(exclude="number"))
    categories = [name for name in text if known[name].nunique() <= len(known) / 2]  # the rest are identifiers
    kept = [name for name in known if name in categories or name not in text]

    def inputs(rows: pd.DataFrame) -> pd.DataFrame:
        return rows[kept].fillna(dict.fromkeys(categories, "")).astype(dict.fromkeys(categories, object))

    model = (CatBoostClassifier if table.classes else CatBoostRegressor)(verbose=0, allow_writing_files=False)
    if not table.classes:
        model.fit(inputs(known), target.to_numpy(float), cat_features=categories)
        return pd.DataFrame({table.target: model.predict(inputs(new))})
    labels, codes = np.unique(target, return_inverse=True)
    model.fit(inputs(known), codes, cat_features=categories)
    return pd.DataFrame(model.predict_proba(inputs(new)), columns=labels)


def measure(predict: Callable[[Table], pd.DataFrame], table: Table) -> tuple[float, float]:
    """Returns a contestant's error and its seconds."""
    start = time.perf_counter()
    predicted = predict(table)
    seconds = time.perf_counter() - start
    _, truth = table.read(table.test)
    if table.classes:
        chances = [predicted.at[row, label] for row, label in enumerate(truth)]
        return -float(np.mean(np.log(np.maximum(chances, 1e-7)))), seconds
    return float(np.sqrt(np.mean((predicted.iloc[:, 0] - truth) ** 2))), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("convoy")
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--recorded", action="store_true")
    args = parser.parse_args()
    sets = json.loads((args.folder / "sets.json").read_text())
    print("| Set | convoy | CatBoost | Ratio | convoy's seconds | CatBoost's |\n|---|--:|--:|--:|--:|--:|")
    ratios, own_total, peer_total = [], 0.0, 0.0
    for name in args.names or sets:
        spec = sets[name]
        train, test = (args.folder / f"{name}-{part}.csv.gz" for part in ("train", "test"))
        table = Table(train, test, spec["target"], spec["ignore"], spec["classes"], spec["header"])
        own, own_seconds = measure(lambda table: by_convoy(args.convoy, table), table)
        peer, peer_seconds = (spec["catboost"], np.nan) if args.recorded else measure(by_catboost, table)
        ratios.append(own / peer)
        own_total += own_seconds
        peer_total += peer_seconds
        print(f"| {name} | {own:.5g} | {peer:.5g} | {own / peer:.3f} | {own_seconds:.1f} | {peer_seconds:.1f} |", flush=True)
    print(f"| All | | | {statistics.geometric_mean(ratios):.3f} | {own_total:.1f} | {peer_total:.1f} |")


if __name__ == "__main__":
    main()
