"""Builds lean ONNX graphs of convoy's networks, for onnx_peer.py: just the arithmetic, with the scaling in the weights."""

import base64
import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open

ELEMENTS = {"float32": 1, "uint8": 2, "int8": 3, "int16": 5, "int32": 6, "int64": 7}
CHESS_FEATURES, MOST_PIECES, CENTIPAWNS = 768, 32, 400


def varint(n: int) -> bytes:
    n &= 2**64 - 1
    return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + varint(n >> 7)


def message(*fields: tuple[int, int | str | bytes]) -> bytes:
    """Encode numbered fields as Protocol Buffers do. The numbers are those of onnx.proto."""
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += [varint(8 * number), varint(value)]
        else:
            content = value.encode() if isinstance(value, str) else value
            parts += [varint(8 * number + 2), varint(len(content)), content]
    return b"".join(parts)


class Graph:
    """Its values are names. An array stands for a constant."""

    def __init__(self) -> None:
        self.fields: list[tuple[int, str | bytes]] = [(2, "peer")]

    def declare(self, field: int, name: str, element: str, *shape: int) -> str:
        dimensions = message((1, message((2, "rows"))), *((1, message((1, n))) for n in shape))
        self.fields.append((field, message((1, name), (2, message((1, message((1, ELEMENTS[element]), (2, dimensions))))))))
        return name

    def input(self, name: str, element: str, *shape: int) -> str:
        return self.declare(11, name, element, *shape)

    def constant(self, array: np.ndarray) -> str:
        name = f"constant{len(self.fields)}"
        tensor = message(*((1, n) for n in array.shape), (2, ELEMENTS[array.dtype.name]), (8, name), (9, array.tobytes()))
        self.fields.append((5, tensor))
        return name

    def do(self, operator: str, *inputs: str | np.ndarray, **attributes: int) -> str:
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        output = f"value{len(self.fields)}"
        settings = [(5, message((1, name), (3, value), (20, 2))) for name, value in attributes.items()]
        self.fields.append((1, message(*((1, name) for name in names), (2, output), (4, operator), *settings)))
        return output

    def model(self, output: str, width: int) -> bytes:
        self.declare(12, output, "float32", width)
        return message((1, 9), (8, message((1, ""), (2, 20))), (7, message(*self.fields)))


def single(x: Any) -> np.ndarray:
    return np.asarray(x, np.float32)


def shape(*sizes: int) -> np.ndarray:
    return np.array(sizes, np.int64)


class Network:
    """A stored network. A weight is inputs x outputs, after any axis of variants."""

    def __init__(self, path: Path) -> None:
        with safe_open(path, "np") as file:
            self.architecture, self.columns = (json.loads(file.metadata()[key]) for key in ("architecture", "preprocessing"))
            layers = range(len(self.architecture["widths"]) - 1)
            self.weights = [file.get_tensor(f"layers.{i}.weight").swapaxes(-1, -2) for i in layers]
            self.biases = [file.get_tensor(f"layers.{i}.bias") for i in layers]

    def classifier(self, g: Graph, first: str) -> bytes:
        """Finish a ReLU classifier, from its first layer's sums."""
        for weight, bias in zip(self.weights[1:], self.biases[1:], strict=True):
            first = g.do("Gemm", g.do("Relu", first), weight, bias)
        return g.model(g.do("Softmax", first), len(self.biases[-1]))


def dense(path: Path) -> bytes:
    g, net = Graph(), Network(path)
    centre, scale = (np.array([c.get(key, 0) for c in net.columns["inputs"]]) for key in ("centre", "scale"))
    weight = scale[:, None] * net.weights[0]
    x = g.input("x", "float32", len(scale))
    return net.classifier(g, g.do("Gemm", x, single(weight), single(net.biases[0] - centre @ weight)))


def sparse(path: Path, length: int) -> bytes:
    """Every row has this many entries."""
    g, net = Graph(), Network(path)
    lists = net.columns["lists"]
    exponents = np.frombuffer(base64.b64decode(lists.get("exponents", "")) or bytes(lists["width"]), np.int8)
    table = np.pad(np.ldexp(net.weights[0], -exponents[:, None]), ((lists.get("first", 0), 0), (0, 0)))
    rows = g.do("Gather", table, g.input("indices", "int32", length))
    sums = g.do("Flatten", g.do("MatMul", g.input("values", "float32", 1, length), rows))
    return net.classifier(g, g.do("Add", sums, net.biases[0]))


def chess(path: Path, integers: bool) -> bytes:
    """Take an exported network, for the mover's centipawns. Its integers are exact in float32, where they run quickest."""
    g, net = Graph(), Network(path)
    scales = [grid["weight_scale"] for grid in net.architecture["grids"]]
    one, width = scales[0], len(net.biases[0])
    unit = 1 if integers else 1 / one
    table = single(np.pad(net.weights[0], ((0, 1), (0, 0)))) * single(unit)  # the last row stands for no piece
    rows = g.do("Gather", table, g.input("inputs", "int32", 2, MOST_PIECES))
    sums = g.do("Add", g.do("ReduceSum", rows, shape(2), keepdims=0), single(net.biases[0] * unit))
    x, head = g.do("Reshape", sums, shape(-1, 2 * width)), g.input("heads", "int64", 1)
    for layer in range(1, len(scales)):
        weight, bias = net.weights[layer] / scales[layer], net.biases[layer] * unit / scales[layer]
        rounds = integers and layer < len(scales) - 1
        x = g.do("Clip", x, single(0), single(one * unit))
        x = g.do("Gemm", x, single(np.hstack(weight)), single(bias.ravel() + rounds / 2))
        x = g.do("GatherND", g.do("Reshape", x, shape(-1, *bias.shape)), head, batch_dims=1)
        if rounds:
            x = g.do("Floor", x)
    return g.model(g.do("Mul", x, single(CENTIPAWNS / (one * unit))), 1)
