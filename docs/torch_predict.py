"""Runs a convoy model of a table, without variants or quantisation, in PyTorch.

    python torch_predict.py runs/parcels/model.safetensors new.csv > predictions.csv

The table has commas and decimal points, and a header if the training file had one.
"""

import json
import math
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal, InvalidOperation
from itertools import pairwise
from typing import Any

import pandas as pd
import torch
from safetensors import safe_open

Row = Mapping[str, Any]
Layers = list[tuple[torch.Tensor, torch.Tensor]]  # each one's weight and bias

ACTIVATIONS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "relu": torch.relu,
    "crelu": lambda x: x.clamp(0, 1),
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "gelu": torch.nn.functional.gelu,
    "silu": torch.nn.functional.silu,
    "identity": lambda x: x,
}
MISSING_NUMBERS = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "?", "none", "nat"}
# Each unit of time: its count in a second, and its count at the start of 1970.
TIME_UNITS = {
    "days": (1 / 86400, 0),
    "seconds": (1, 0),
    "millis": (1e3, 0),
    "micros": (1e6, 0),
    "nanos": (1e9, 0),
    "julian_seconds": (1, 2440588 * 86400),
}


def number_in(word: str) -> Decimal | None:
    """Returns the exact value of a number, or of true or false."""
    word = {"true": "1", "false": "0"}.get(word.lower(), word)
    if re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", word):
        word = word.replace(",", "")
    try:
        number = Decimal(re.sub("^[\N{MINUS SIGN}\N{EN DASH}]", "-", word))
    except InvalidOperation:
        return None
    return number if number.is_finite() else None


def seconds_in(word: str, date_order: str) -> float:
    """Returns the seconds of a duration, or of a time since 1970 in UTC, or since midnight if it has no date."""
    if re.fullmatch(r"\d\d?:\d\d", word):
        word += ":00"
    if re.fullmatch(r"-?\d+ day.*|\d\d?:[\d:.]+", word):
        return pd.Timedelta(word).total_seconds()
    word = re.sub(r"(?<=\d )([-+]\d{4}) [A-Z]+$", r"\1", word)  # a zone's name after its offset
    word = re.sub(r"(?<=\d )\d\d?(\.\d\d){1,2}$", lambda clock: clock[0].replace(".", ":"), word)
    if re.match(r"\d\d?:", word):
        word = f"1970-01-01 {word}"
    start = re.match(r"(\d\d?)([-/.])", word)
    day_first = start is not None and (start[2] == "." or date_order == "day-first")
    return pd.to_datetime(word, format="mixed", dayfirst=day_first, utc=True).timestamp()


def key_of(word: str) -> str:
    """Returns what the spellings of one category share, as 1, +1 and 1.0 do, or Male and MALE."""
    word = unicodedata.normalize("NFKC", word)
    if whole := re.fullmatch(r"\+?(-?\d+)(\.0*)?", word):
        return whole[1]
    return word if len(word) == 1 else word.lower()


class Categories:
    """Turns a word into its column's scale among zeros. A missing or unseen word is all zeros."""

    def __init__(self, column: Row) -> None:
        words = column["categories"]
        self.scale = column["scale"]
        self.places = {key_of(word): place for place, word in enumerate(words)}
        self.numbers = [number_in(word) for word in words]

    def find(self, word: str) -> int | None:
        for key in (key_of(word), word.lower(), word.upper()):
            if key in self.places:
                return self.places[key]
        number = number_in(word)
        if number is not None and self.numbers.count(number) == 1:
            return self.numbers.index(number)
        return None

    def __call__(self, word: str) -> list[float]:
        found = self.find(word)
        return [self.scale * (place == found) for place in range(len(self.numbers))]


def clamp(x: float, low: float, high: float) -> float:
    return min(max(x, low), high)


class Numbers:
    """Turns a word into a standardised number, and any bins, indicator and cycles that its column has."""

    def __init__(self, column: Row, origin: Row) -> None:
        self.column = column
        self.time_unit = origin.get("time_units", {}).get(column["name"])
        self.date_order = origin.get("date_order", "")
        own_words = origin.get("missing", [])
        self.missing = MISSING_NUMBERS | {word.lower() for word in own_words}
        self.missing_numbers = {number_in(word) for word in own_words} - {None}

    def read(self, word: str) -> float | None:
        number = number_in(word)
        if word.lower() in self.missing or number in self.missing_numbers:
            return None
        if number is not None:
            return float(number)
        if self.time_unit is None:
            raise ValueError(f"column {self.column['name']!r}: {word!r} is not a number")
        per_second, epoch = TIME_UNITS[self.time_unit]
        return seconds_in(word, self.date_order) * per_second + epoch

    def __call__(self, word: str) -> list[float]:
        column, number = self.column, self.read(word)
        x = column.get("mean", 0) if number is None else number
        centre = column.get("centre", 0)
        inputs = [(clamp(x, *column.get("clip", (x, x))) - centre) * column["scale"]]
        for a, b in pairwise(column.get("edges", [])):
            inputs.append(column["bin_height"] * (clamp(x, a, b) - clamp(centre, a, b)) / (b - a))
        if column.get("indicator"):
            inputs.append(float(number is None))
        for period in column.get("periods", []):
            inputs += [math.sin(math.tau * x / period), math.cos(math.tau * x / period)]
        return inputs


class Model:
    """A model file's networks and preprocessing. A row maps the names of columns to values; None is missing."""

    def __init__(self, path: str) -> None:
        file = safe_open(path, "pt")
        metadata = file.metadata()
        self.net = json.loads(metadata["architecture"])
        self.schema = json.loads(metadata["preprocessing"])
        if "lists" in self.schema or any(self.net.get(key) for key in ("variants", "grids")):
            raise ValueError(f"{path} has sparse inputs, variants or quantisation")
        prefixes = [f"members.{k}." for k in range(int(metadata.get("members", 0)))] or [""]
        self.members: list[Layers] = [
            [
                (file.get_tensor(f"{prefix}layers.{n}.weight"), file.get_tensor(f"{prefix}layers.{n}.bias"))
                for n in range(len(self.net["widths"]) - 1)
            ]
            for prefix in prefixes
        ]
        origin = json.loads(metadata.get("origin", "{}"))
        self.encoders: dict[str, Callable[[str], list[float]]] = {
            column["name"]: Categories(column) if "categories" in column else Numbers(column, origin)
            for column in self.schema["inputs"]
        }

    @property
    def classes(self) -> list[str] | None:
        """The labels that the model chooses among, or None if it predicts numbers."""
        targets = self.schema["targets"]
        if self.net["loss"] == "xent" and len(targets) > 1:  # a column for each class
            return [column["name"] if self.schema["named"] else str(n) for n, column in enumerate(targets)]
        return targets[0].get("categories")

    def encode(self, row: Row) -> list[float]:
        inputs = []
        for name, encoder in self.encoders.items():
            value = row[name]
            is_missing = value is None or (isinstance(value, float) and math.isnan(value))
            inputs += encoder("" if is_missing else str(value).strip())
        return inputs

    def forward(self, layers: Layers, x: torch.Tensor) -> torch.Tensor:
        """Returns the outputs of one network's last layer."""
        names = self.net["activation"].split(",")  # the last stands for the rest
        for i, (weight, bias) in enumerate(layers[:-1]):
            x = ACTIVATIONS[names[min(i, len(names) - 1)]](torch.nn.functional.linear(x, weight, bias))
        return torch.nn.functional.linear(x, *layers[-1])

    def predict(self, rows: Iterable[Row]) -> torch.Tensor:
        """Returns, for each row, the probability of each class, or else each target in its own units."""
        x = torch.tensor([self.encode(row) for row in rows], dtype=self.members[0][0][0].dtype)
        x = torch.stack([self.forward(layers, x) for layers in self.members]).double().mean(0)
        if self.net["loss"] == "xent":
            return x.softmax(1)
        if self.net["loss"] in ("bce", "sigmoid-mse"):
            return torch.cat([-x, x], 1).sigmoid() if self.classes else x.sigmoid()
        targets = self.schema["targets"]
        centre = x.new_tensor([column.get("centre", 0) for column in targets])
        scale = x.new_tensor([column["scale"] for column in targets])
        return x / scale + centre

    def read_csv(self, path: str) -> list[Row]:
        """Returns a table's rows, with each value as it was written."""
        named = self.schema["named"]
        table = pd.read_csv(path, header=0 if named else None, dtype=str, keep_default_na=False)
        if named:
            return table.rename(columns=str.strip).to_dict("records")
        positions = set(range(self.schema["width"]))
        if len(table.columns) < len(positions):
            positions -= {column["position"] for column in self.schema["targets"]}
        table.columns = [str(position + 1) for position in sorted(positions)]
        return table.to_dict("records")


def main(model_path: str, table_path: str) -> None:
    model = Model(model_path)
    values = model.predict(model.read_csv(table_path))
    if classes := model.classes:
        table = pd.DataFrame(values.numpy(), columns=[f"p_{label}" for label in classes])
        table.insert(0, "prediction", [classes[n] for n in values.argmax(1)])
    else:
        table = pd.DataFrame(values.numpy(), columns=[column["name"] for column in model.schema["targets"]])
    table.to_csv(sys.stdout, index=False)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
