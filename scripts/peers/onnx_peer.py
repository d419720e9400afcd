"""Predicts with ONNX Runtime, as the program in predict/ and convoy's commands do.

python onnx_peer.py time GRAPH.onnx INPUTS.npz ROWS | predict GRAPH.onnx FILE.csv | evaluate GRAPH.onnx FILE.csv
"""

import json
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import onnxruntime

Inputs = dict[str, np.ndarray]
CORES = len(os.sched_getaffinity(0))
SINGLE_ROWS = 1000


def open_session(path: str, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(path, options)


def count(inputs: Inputs) -> int:
    return len(next(iter(inputs.values())))


def part(inputs: Inputs, first: int, rows: int) -> Inputs:
    return {name: values[first : first + rows] for name, values in inputs.items()}


def in_blocks(session: Any, inputs: Inputs, block: int, threads: int) -> list[np.ndarray]:
    """Each thread runs the blocks of its share of the rows. Only the last output is asked for."""
    output = [session.get_outputs()[-1].name]
    starts = np.array_split(range(0, count(inputs), block), threads)

    def share(own: np.ndarray) -> list[np.ndarray]:
        return [session.run(output, part(inputs, first, block))[0] for first in own.tolist()]

    with ThreadPoolExecutor(threads) as pool:
        return [result for results in pool.map(share, starts) for result in results]


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def best_of(work: Callable[[], object], budget: float) -> float:
    times = [seconds_of(work), seconds_of(work)]
    while len(times) < 20 and sum(times) < budget:
        times.append(seconds_of(work))
    return min(times)


def many_rows(path: str, inputs: Inputs) -> tuple[float, list[np.ndarray]]:
    """A trial on some rows chooses the size of a block, and whether the runtime's threads or Python's share the work."""
    ways = [(open_session(path, 1), CORES), (open_session(path, CORES), 1)]
    trial = part(inputs, 0, 4096)

    def tried(way: tuple[Any, int], block: int) -> float:
        return best_of(partial(in_blocks, way[0], trial, block, way[1]), 0.02)

    (session, threads), block = min(((way, block) for way in ways for block in (16, 64, 256, 2048)), key=lambda c: tried(*c))
    results: list[np.ndarray] = []

    def work() -> None:
        results[:] = in_blocks(session, inputs, block, threads)

    first = seconds_of(work)
    return first if first > 1 else min(first, best_of(work, 0.6)), results


def single_rows(path: str, inputs: Inputs) -> tuple[float, list[np.ndarray]]:
    """Inputs and outputs are bound beforehand, which leaves Python least to do. Text cannot be bound."""
    rows, best = [part(inputs, row, 1) for row in range(SINGLE_ROWS)], float("inf")
    for threads in {1, CORES}:
        session = open_session(path, threads)
        output = session.get_outputs()[-1].name
        results = [session.run([output], row)[0] for row in rows]
        calls = [partial(session.run, [output], row) for row in rows]
        if all(values.dtype != object for values in inputs.values()):
            calls = [bound(session, row, output, result) for row, result in zip(rows, results, strict=True)]
        best = min(best, best_of(partial(lambda calls: [call() for call in calls], calls), 0.3) / len(calls))
    return best, results


def bound(session: Any, row: Inputs, output: str, result: np.ndarray) -> Any:
    binding = session.io_binding()
    for name, values in row.items():
        binding.bind_cpu_input(name, values)
    binding.bind_output(output, "cpu", 0, result.dtype, result.shape, result.ctypes.data)
    return partial(session.run_with_iobinding, binding)


def time_rows(path: str, stored: str, rows: str) -> None:
    inputs = {name: values.astype(object) if values.dtype.kind == "U" else values for name, values in np.load(stored).items()}
    if int(rows) == 1:
        seconds, results = single_rows(path, inputs)
    else:
        seconds, results = many_rows(path, {name: np.resize(x, (int(rows), *x.shape[1:])) for name, x in inputs.items()})
    print(json.dumps({"seconds": seconds, "result": float(np.abs(np.concatenate(results).max(1)).mean(dtype=np.float64))}))


def apply_to_csv(path: str, data: str) -> tuple[np.ndarray, Any]:
    """Return the probabilities, and the table. A graph with one input takes all columns but the last as a matrix."""
    import polars as pl

    session = open_session(path, 1)
    names = [declared.name for declared in session.get_inputs()]
    if len(names) == 1:
        table = pl.read_csv(data, schema=dict.fromkeys(pl.scan_csv(data).collect_schema().names(), pl.Float32))
        inputs = {names[0]: table[:, :-1].to_numpy(order="c")}
    else:
        table = pl.read_csv(data)
        inputs = {name: table[name].to_numpy()[:, None] for name in names}
    return np.concatenate(in_blocks(session, inputs, 1024, CORES)), table


def predict(path: str, data: str) -> None:
    import polars as pl

    probabilities, _ = apply_to_csv(path, data)
    pl.DataFrame(probabilities, orient="row").insert_column(0, pl.Series("y", probabilities.argmax(1))).write_csv(
        sys.stdout.buffer
    )


def evaluate(path: str, data: str) -> None:
    probabilities, table = apply_to_csv(path, data)
    print(json.dumps({"test_accuracy": float((probabilities.argmax(1) == table[:, -1].to_numpy()).mean())}))


if __name__ == "__main__":
    tasks: dict[str, Callable[..., None]] = {"time": time_rows, "predict": predict, "evaluate": evaluate}
    tasks[sys.argv[1]](*sys.argv[2:])
