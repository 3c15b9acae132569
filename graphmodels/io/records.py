"""Serialisation of Python values as JSON and arrays. Only the types that have a codec are built, so no code is run."""

import datetime as dt
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray


class Codec(NamedTuple):
    """A value of `types` is stored as {the codec's name: decompose(value)}, and is restored by `build(*parts)`."""

    types: Any
    decompose: Callable[[Any], Sequence[Any]]
    build: Callable[..., Any]


def _create_text_codec(cls: type, parse: Callable[[str], Any] | None = None) -> Codec:
    return Codec(cls, lambda value: [str(value)], parse or cls)


def _build_timestamp(instant: np.datetime64, dtype: Any) -> pd.Timestamp:
    timestamp = pd.Timestamp(instant)
    return timestamp.tz_localize("UTC").tz_convert(dtype.tz) if isinstance(dtype, pd.DatetimeTZDtype) else timestamp


def _encode_dtype(dtype: Any) -> list[str]:
    name = dtype.str if isinstance(dtype, np.dtype) and dtype.kind != "O" else str(dtype)
    with suppress(TypeError):
        if str(pd.api.types.pandas_dtype(name)) == str(dtype):
            return [name]
    raise TypeError(f"a column of type {dtype} cannot be saved")


def _encode_arrow_dtype(dtype: pd.ArrowDtype) -> list[bytes]:
    return [pa.schema([("", dtype.pyarrow_dtype)]).serialize().to_pybytes()]


# A subclass comes before its parent. The names are part of the file format.
LABEL_CODECS = {
    "tuple": Codec(tuple, list, lambda *items: items),
    "set": Codec(set, list, lambda *items: set(items)),
    "frozenset": Codec(frozenset, list, lambda *items: frozenset(items)),
    "dict": Codec(Mapping, lambda value: [list(pair) for pair in value.items()], lambda *pairs: dict(pairs)),
    "range": Codec(range, lambda value: [value.start, value.stop, value.step], range),
    "float": _create_text_codec(float),
    "bytes": Codec(bytes, lambda value: [value.hex()], bytes.fromhex),
    "decimal": _create_text_codec(Decimal),
    "uuid": _create_text_codec(UUID),
    "timestamp": Codec(pd.Timestamp, lambda value: [value.to_datetime64(), pd.Index([value]).dtype], _build_timestamp),
    "duration": Codec(pd.Timedelta, lambda value: [value.to_timedelta64()], pd.Timedelta),
    "period": Codec(
        pd.Period,
        lambda value: [value.ordinal, value.freqstr],
        lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    ),
    "interval": Codec(pd.Interval, lambda value: [value.left, value.right, value.closed], pd.Interval),
    "datetime": _create_text_codec(dt.datetime, dt.datetime.fromisoformat),
    "date": _create_text_codec(dt.date, dt.date.fromisoformat),
    "time": _create_text_codec(dt.time, dt.time.fromisoformat),
    "timedelta": Codec(dt.timedelta, lambda value: [value.days, value.seconds, value.microseconds], dt.timedelta),
    "numpy time": Codec(
        np.datetime64 | np.timedelta64,
        lambda value: [int(value.astype(np.int64)), value.dtype],
        lambda ticks, dtype: np.int64(ticks).astype(dtype),
    ),
    "categories": Codec(pd.CategoricalDtype, lambda value: [value.categories, value.ordered], pd.CategoricalDtype),
    "sparse dtype": Codec(pd.SparseDtype, lambda value: [value.subtype, value.fill_value], pd.SparseDtype),
    "arrow dtype": Codec(
        pd.ArrowDtype, _encode_arrow_dtype, lambda raw: pd.ArrowDtype(pa.ipc.read_schema(pa.py_buffer(raw)).types[0])
    ),
    "dtype": Codec(np.dtype | pd.api.extensions.ExtensionDtype, _encode_dtype, pd.api.types.pandas_dtype),
    "range index": Codec(
        pd.RangeIndex, lambda value: [range(value.start, value.stop, value.step), value.name], pd.RangeIndex.from_range
    ),
    "multi-index": Codec(
        pd.MultiIndex,
        lambda value: [value.tolist(), list(value.names)],
        lambda labels, names: pd.MultiIndex.from_tuples(labels, names=names),
    ),
    "index": Codec(
        pd.Index,
        lambda value: [value.tolist(), value.dtype, value.name],
        lambda labels, dtype, name: pd.Index(labels, dtype, name=name, tupleize_cols=False),
    ),
}


@dataclass
class RecordSerializer:
    """Converts values to and from JSON records. Numeric arrays are stored in `arrays`, and a record names them."""

    codecs: Mapping[str, Codec]
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    _names_by_array_id: dict[int, str] = field(default_factory=dict)

    def encode_value(self, value: Any) -> Any:
        """Return the record of `value`. An array that occurs several times is stored once."""
        if isinstance(value, np.number | np.bool_ | np.str_ | np.bytes_) and not isinstance(value, np.timedelta64):
            value = value.item()
        if value is None or type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value)):
            return value
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            name = self._names_by_array_id.setdefault(id(value), str(len(self._names_by_array_id)))
            self.arrays[name] = value
            return {"array": name}
        if isinstance(value, list | np.ndarray):
            return list(map(self.encode_value, value))
        for name, codec in self.codecs.items():
            if isinstance(value, codec.types):
                return {name: list(map(self.encode_value, codec.decompose(value)))}
        raise TypeError(f"a model that holds {value!r}, of type {type(value).__name__}, cannot be saved; use strings")

    def decode_record(self, record: Any) -> Any:
        if isinstance(record, list):
            return list(map(self.decode_record, record))
        if not isinstance(record, dict):
            return record
        ((name, parts),) = record.items()
        return self.arrays[parts] if name == "array" else self.codecs[name].build(*map(self.decode_record, parts))
