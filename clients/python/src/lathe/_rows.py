"""Rows as Python holds them, turned into the JSON that a file of the same rows would give."""

import datetime
import enum
import json
import math
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard

from lathe.errors import InvalidRequest

if TYPE_CHECKING:
    from pandas import DataFrame

Rows: TypeAlias = "DataFrame | Iterable[Mapping[str, Any]]"
Data: TypeAlias = "Rows | str | os.PathLike[str]"


def is_path(data: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(data, str | os.PathLike)


def is_frame(data: object) -> "TypeGuard[DataFrame]":
    """Whoever has one has imported pandas, so this need not."""
    return "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame)


def lines(rows: Any) -> Iterator[str]:
    """A JSON object for each row."""
    for place, row in enumerate(_records(rows) if is_frame(rows) else rows):
        if not isinstance(row, Mapping):
            kind = type(row).__name__
            raise InvalidRequest(
                f"row {place + 1} is a {kind}; give a DataFrame, or a list of dicts"
            )
        try:
            yield json.dumps(plain(row))
        except TypeError as error:
            raise InvalidRequest(f"row {place + 1}: {error}") from None


def _records(frame: "DataFrame") -> Iterator[dict[Any, Any]]:
    # An index with a name was once a column.
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise InvalidRequest(f'two columns are named "{twice}"; rename one')
    # By column, since a row of a frame gives all its values one type.
    for values in zip(*(column.array for _, column in frame.items()), strict=True):
        yield dict(zip(frame.columns, values, strict=True))


def plain(value: Any) -> Any:
    numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
    if value is None or (pandas and (value is pandas.NA or value is pandas.NaT)):
        return None
    if numpy and isinstance(value, numpy.generic | numpy.ndarray):
        return plain(_from_numpy(numpy, value))
    match value:
        case enum.Enum():
            return plain(value.value)
        case str() | int():
            return value
        case float() if not math.isfinite(value):
            return None if math.isnan(value) else str(value)
        case float():
            # One missing value turns a column of whole numbers into floats.
            return int(value) if value.is_integer() and abs(value) < 2**53 else value
        case datetime.datetime() if value.tzinfo is None and value.time() == datetime.time():
            return value.date().isoformat()
        case datetime.date() | datetime.time():
            return value.isoformat()
        case bytes() | bytearray():
            raise TypeError("bytes are no text; decode them, or give an image as a data: URL")
        case Mapping():
            return {str(name): plain(member) for name, member in value.items()}
        case set() | frozenset():
            return sorted(map(plain, value), key=str)
        case list() | tuple():
            return list(map(plain, value))
    if str(value) == object.__repr__(value):
        raise TypeError(f"a {type(value).__name__} has no text; turn it into a str or a dict")
    return str(value)


def _from_numpy(numpy: Any, value: Any) -> Any:
    if isinstance(value, numpy.ndarray):
        return list(value) if value.ndim else value[()]
    if isinstance(value, numpy.floating):
        # As it prints. A float32 of 0.1 would otherwise gain digits.
        return float(str(value))
    if isinstance(value, numpy.datetime64 | numpy.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]")
    return value.item()
