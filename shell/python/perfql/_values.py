"""Python's values to Arrow's, and back."""

import os
import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any

import pyarrow as pa

from ._arguments import path_text
from ._errors import UsageError

_CONVERSION_ERRORS = (pa.ArrowException, OverflowError, TypeError, ValueError)


def parameter_row(parameters: Mapping[str, Any]) -> pa.Buffer:
    columns = {}
    for name, value in parameters.items():
        try:
            columns[name] = _column_of([value])
        except _CONVERSION_ERRORS as error:
            raise UsageError(f"${name} cannot be a value in SQL: {error}") from None
    return arrow_stream(pa.table(columns))


def table_of(name: str, frame: object) -> pa.Table:
    """Names are put in lower case, as a CSV file's are, or `Symbol` in a subquery would read the outer `symbol`."""
    try:
        table = _arrow_table(frame)
    except _CONVERSION_ERRORS as error:
        raise UsageError(f"{name} cannot be a table; give a DataFrame or a dict of lists ({error})") from None
    names = [column.lower() for column in table.column_names]
    if twice := [column for column, count in Counter(names).items() if count > 1]:
        raise UsageError(f"{name} has two columns called {twice[0]}, if case is ignored; rename one")
    return table.rename_columns(names)


def _arrow_table(frame: object) -> pa.Table:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(frame, pandas.DataFrame):
        # An index without a name only numbers the rows.
        levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
        return pa.Table.from_pandas(frame.reset_index(levels), preserve_index=False)
    if isinstance(frame, Mapping):
        if any(isinstance(values, str | bytes) for values in frame.values()):
            raise TypeError("a column is one text")
        return pa.table({name: _column_of(it) if isinstance(it, list) else it for name, it in frame.items()})
    return pa.table(frame)


def _column_of(values: list[Any]) -> pa.Array:
    values = list(map(_plain, values))
    try:
        return pa.array(values)
    except OverflowError:
        # Kernel addresses are past the signed range that Arrow assumes.
        return pa.array(values, pa.list_(pa.uint64()) if isinstance(values[0], list) else pa.uint64())


def _plain(value: object) -> object:
    """The value in a form that Arrow takes whole, and that SQL has a type for."""
    pandas = sys.modules.get("pandas")
    if pandas and (value is pandas.NA or value is pandas.NaT):
        return None
    if pandas and isinstance(value, pandas.Timestamp):
        return pa.scalar(value, pa.timestamp("ns", value.tzinfo and "UTC"))
    if isinstance(value, timedelta):
        nanoseconds = 1000 * (value // timedelta(microseconds=1)) + getattr(value, "nanoseconds", 0)
        return pa.MonthDayNano([0, 0, nanoseconds])
    if isinstance(value, os.PathLike):
        return path_text(value)
    if isinstance(value, Mapping):
        raise TypeError("a dict has no type there")
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | bytearray | pa.MonthDayNano):
        return list(map(_plain, value))
    return value


def python_values(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    try:
        return list(column.to_pylist())
    except ValueError:
        # Only pandas has types for nanoseconds, and it is optional.
        return list(column.cast(_in_microseconds(column.type), safe=False).to_pylist())


def _in_microseconds(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz)
    if pa.types.is_duration(kind):
        return pa.duration("us")
    if pa.types.is_time64(kind):
        return pa.time64("us")
    if pa.types.is_list(kind):
        return pa.list_(_in_microseconds(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_in_microseconds(field.type)) for field in kind])
    return kind


def arrow_stream(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        # One huge batch would keep a join on one CPU, and from being cancelled.
        writer.write_table(table, max_chunksize=1 << 16)
    return sink.getvalue()
