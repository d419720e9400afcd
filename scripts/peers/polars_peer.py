"""Loads a table with Polars as far as training needs, and prints the seconds as JSON.

python polars_peer.py FILE.csv | FILE.parquet
"""

import json
import sys
import time

import polars as pl


def load(path: str) -> None:
    """Read the file, find each column's mean and deviation, and make a row-major matrix of float32."""
    if path.endswith(".csv"):
        names = pl.scan_csv(path).collect_schema().names()
        table = pl.read_csv(path, schema=dict.fromkeys(names, pl.Float32))
    else:
        table = pl.read_parquet(path)
    table.mean()
    table.std()
    table.cast(pl.Float32).to_numpy(order="c")


if __name__ == "__main__":
    start = time.perf_counter()
    load(sys.argv[1])
    print(json.dumps({"seconds": time.perf_counter() - start}))
