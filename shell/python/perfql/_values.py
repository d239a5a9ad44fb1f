"""Python's values, as the engine takes them: flags, paths and Arrow streams."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import pyarrow as pa

from ._errors import UsageError

PathName: TypeAlias = str | bytes | os.PathLike[str]
Option: TypeAlias = PathName | int | float | bool | Iterable[PathName | int] | None


def path_text(path: PathName) -> str:
    """A path as perfql spells it, with an escape for each byte that is not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def path_texts(paths: Iterable[PathName | Iterable[PathName]]) -> list[str]:
    groups = [[path] if isinstance(path, str | bytes | os.PathLike) else list(path) for path in paths]
    if [] in groups:
        raise UsageError("the list of profiles is empty")
    return [os.path.expanduser(path_text(path)) for group in groups for path in group]


def flags(options: Mapping[str, Option]) -> list[str]:
    """`memory_limit="2G"` is `--memory-limit=2G`, and `strict=True` is `--strict`. A list is joined by commas."""

    def text(value: PathName | float | Iterable[PathName | int]) -> str:
        if isinstance(value, str | bytes | os.PathLike):
            return os.path.expanduser(os.fsdecode(value))
        return ",".join(map(text, value)) if isinstance(value, Iterable) else str(value)

    return [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={text(value)}")
        for name, value in options.items()
        if value is not None and value is not False
    ]


def parameter_row(parameters: Mapping[str, Any]) -> pa.Buffer:
    columns = {}
    for name, value in parameters.items():
        try:
            columns[name] = _column_of(path_text(value) if isinstance(value, os.PathLike) else value)
        except (pa.ArrowException, OverflowError, TypeError, UnicodeError) as error:
            raise UsageError(f"${name} cannot be a value in SQL: {error}") from None
    return arrow_stream(pa.table(columns))


def _column_of(value: object) -> pa.Array:
    try:
        return pa.array([value])
    except OverflowError:
        # Kernel addresses are past the signed range that Arrow assumes.
        return pa.array([value], pa.uint64() if isinstance(value, int) else pa.list_(pa.uint64()))


def arrow_stream(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        # One huge batch would keep a join on one CPU, and from being cancelled.
        writer.write_table(table, max_chunksize=1 << 16)
    return sink.getvalue()
