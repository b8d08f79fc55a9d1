"""How a table's rows lie in its shards: as float32, or smaller in a model that only serves."""

from pathlib import Path
from typing import Any

import numpy as np

from oocw2v.base.arrays import Array, Floats, spans
from oocw2v.errors import InputError, SettingsError
from oocw2v.store.records import Generation, TableRecord

DTYPES = ("float32", "float16", "int8")
LARGEST_FLOAT16 = 65504
FLOATS_AT_ONCE = 1 << 15  # few enough to stay in the cache


class Codec:
    """For float32 and float16."""

    def __init__(self, record: TableRecord) -> None:
        self.name = record.get("dtype", "float32")
        self.dtype: np.dtype[Any] = np.dtype((self.name, (record["width"],)))  # of a stored row

    def encoded(self, rows: Floats) -> Array:
        if self.name == "float16" and np.abs(rows).max(initial=0) > LARGEST_FLOAT16:
            raise InputError("some values are too large for float16; use int8 or float32")
        return rows.astype(self.name, copy=False)

    def decoded(self, stored: Array) -> Floats:
        return stored.astype(np.float32, copy=False)


class ByteCodec(Codec):
    """A row is `along` times the table's axis, plus `step` times its codes.

    Rarely seen keys point almost the same way. With that way taken out, the codes are left to
    tell them apart. The two factors are bfloat16: the upper half of a float32.
    """

    def __init__(self, record: TableRecord) -> None:
        self.name, self._axis = "int8", np.array(record["axis"], np.float32)
        codes = ("codes", "i1", (record["width"],))
        self.dtype = np.dtype([("along", "<u2"), ("step", "<u2"), codes])

    def encoded(self, rows: Floats) -> Array:
        stored = np.empty(len(rows), self.dtype)
        for start, end in spans(len(rows), FLOATS_AT_ONCE // len(self._axis)):
            part, out = rows[start:end], stored[start:end]
            out["along"] = _halved((part * self._axis).sum(axis=1))
            rest = part - _widened(out["along"]) * self._axis
            largest = np.abs(rest).max(axis=1)
            out["step"] = np.where(largest > 0, _halved(largest / 127) + 1, 0)  # rounded up
            steps = _widened(out["step"])
            out["codes"] = np.rint(rest / np.where(steps > 0, steps, 1))
        return stored

    def decoded(self, stored: Array) -> Floats:
        rows = np.empty((len(stored), len(self._axis)), np.float32)
        along, steps = _widened(stored["along"]), _widened(stored["step"])
        for start, end in spans(len(rows), FLOATS_AT_ONCE // len(self._axis)):
            part = rows[start:end]
            part[:] = stored["codes"][start:end]
            part *= steps[start:end]
            part += along[start:end] * self._axis
        return rows


def _halved(values: Floats) -> Array:
    return values.view(np.uint32) >> 16


def _widened(halves: Array) -> Floats:
    """As a column."""
    return (halves.astype(np.uint32) << 16).view(np.float32)[:, None]


def codec_of(record: TableRecord) -> Codec:
    """A patched table has none of its own: its base and its patches each have."""
    return ByteCodec(record) if record.get("dtype") == "int8" else Codec(record)


def compact_dtype(generation: Generation) -> str | None:
    """The type of the vectors of a model that only serves; None for any other."""
    return generation["tables"][generation["vectors"]].get("dtype")


def refuse_training(generation: Generation, path: Path, other_way: str = "") -> None:
    dtype = compact_dtype(generation)
    if dtype:
        raise SettingsError(
            f"{path} was extracted in {dtype} for serving, and cannot be trained or updated. "
            f"Do that to the model that it came from, and extract it again{other_way}"
        )
