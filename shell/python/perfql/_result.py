"""The rows of a query."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from . import _display
from ._engine import Engine, Reply
from ._errors import Error
from ._picture import Picture
from ._values import python_values

if TYPE_CHECKING:
    import pandas
    import polars

# A result up to this size is complete when the call returns, so its errors and warnings arise at that line.
_EAGER_ROWS = 100_000
_SHOWN_ROWS = 40


class _Run:
    """One execution of a query: the batches that are kept, and the reply that has the rest."""

    def __init__(self, engine: Engine, request: Mapping[str, Any], parameters: pa.Buffer) -> None:
        self.reply = engine.ask(request, parameters)
        self.schema = pa.schema([])
        self.kept: list[pa.RecordBatch] = []
        self.is_whole = False

    def read_frame(self) -> None:
        frame = self.reply.next_data()
        self.is_whole = frame is None
        for message in [] if frame is None else pa.ipc.MessageReader.open_stream(frame):
            if message.type == "schema":
                self.schema = pa.ipc.read_schema(message)
            else:
                self.kept.append(pa.ipc.read_record_batch(message, self.schema))


class Result:
    """The rows of a query. `Session.sql` and `Session.report` make one.

    A large result is computed as it is read. `to_arrow`, `to_pandas`, `to_polars` and `fetchall` keep the rows for each
    other. `batches`, iteration and the Arrow C stream do not, so to read a large result after them runs its query again.
    """

    def __init__(self, engine: Engine, request: Mapping[str, Any], parameters: pa.Buffer) -> None:
        self._engine = engine
        self._request = {**request, "is_repeated": True}
        self._parameters = parameters
        self._run: _Run | None = _Run(engine, request, parameters)
        self._finished: Reply | None = None
        self._fetched: Iterator[tuple[Any, ...]] | None = None
        self._has_lost_place = False
        self.schema: pa.Schema = self._read(_EAGER_ROWS).schema

    @property
    def columns(self) -> list[str]:
        return list(self.schema.names)

    @property
    def warnings(self) -> list[str]:
        """Reasons to trust the rows less. They are known at the end, so this reads any rows that are left."""
        return list(self._end().warnings)

    @property
    def notes(self) -> list[str]:
        """Remarks, such as why a report has no rows."""
        return list(self._end().notes)

    def to_arrow(self) -> pa.Table:
        return pa.Table.from_batches(self._read(None).kept, self.schema)

    def to_pandas(self) -> pandas.DataFrame:
        """A column of integers with a NULL stays one of integers, since a float cannot hold a time or an address."""
        import pandas

        table = self.to_arrow()
        nullable = {it.type for it in table.columns if it.null_count and pa.types.is_integer(it.type)}
        dtypes = {kind: pandas.api.types.pandas_dtype(str(kind).title().replace("Ui", "UI")) for kind in nullable}
        frame: pandas.DataFrame = table.to_pandas(types_mapper=dtypes.get)
        return frame

    def to_polars(self) -> polars.DataFrame:
        import polars

        return polars.DataFrame(self.to_arrow())

    # DuckDB's names.
    arrow, df, fetchdf, pl = to_arrow, to_pandas, to_pandas, to_polars

    def fetchall(self) -> list[tuple[Any, ...]]:
        """The rows as tuples: all of them, or those that `fetchone` and `fetchmany` have left."""
        if self._fetched is not None:
            return self._fetch(None)
        return [row for batch in self._read(None).kept for row in _tuples(batch)]

    def fetchmany(self, size: int = 1) -> list[tuple[Any, ...]]:
        """The next rows, or fewer at the end."""
        return self._fetch(size)

    def fetchone(self) -> tuple[Any, ...] | None:
        """The next row, or None at the end."""
        return next(iter(self.fetchmany()), None)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows in batches, without holding them all. To stop early cancels the query."""
        run = self._read(0)
        if run.is_whole:
            yield from run.kept
            return
        self._run = None
        with contextlib.closing(run.reply):
            while not run.is_whole:
                while run.kept:
                    yield run.kept.pop(0)
                run.read_frame()
        self._finished = run.reply

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        for batch in self.batches():
            yield from _tuples(batch)

    def __arrow_c_schema__(self) -> object:
        return self.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self.schema, self.batches()).__arrow_c_stream__(requested_schema)

    def flamegraph(self, title: str | None = None) -> Picture:
        """Draws a query that gives a stack and a weight. It runs the query again."""
        request = {**self._request, "is_flamegraph": True, "title": title}
        return Picture(self._engine.ask(request, self._parameters).all_data().decode())

    def show(self, max_rows: int = _SHOWN_ROWS) -> None:
        print(self._as_text(max_rows))

    def __repr__(self) -> str:
        return self._as_text(_SHOWN_ROWS)

    def _repr_html_(self) -> str:
        return _display.html_table(*self._head(_SHOWN_ROWS))

    def _fetch(self, size: int | None) -> list[tuple[Any, ...]]:
        if self._has_lost_place:
            raise Error("an error or an interrupt stopped the rows, so some may be lost; run the query again")
        self._fetched = self._fetched or iter(self)
        try:
            return list(itertools.islice(self._fetched, size))
        except BaseException:
            self._fetched, self._has_lost_place = iter([]), True
            raise

    def _as_text(self, max_rows: int) -> str:
        return _display.text_table(*self._head(max_rows))

    def _head(self, max_rows: int) -> tuple[pa.Table, list[str]]:
        """The first rows, and the lines that go under them."""
        run = self._read(max_rows + 1)
        known = pa.Table.from_batches(run.kept, self.schema)
        count = f"{known.num_rows:,}" if run.is_whole else f"at least {known.num_rows:,}"
        cut = [f"{max_rows:,} of {count} rows"] if known.num_rows > max_rows else []
        return known.slice(0, max_rows), cut + run.reply.notes

    def _end(self) -> Reply:
        return self._finished or self._read(None).reply

    def _read(self, rows: int | None) -> _Run:
        """Reads until so many rows are kept, or all of them."""
        # A run that fails or is interrupted is not put back, so that its first rows never pass for the whole.
        run, self._run = self._run or _Run(self._engine, self._request, self._parameters), None
        try:
            while not run.is_whole and (rows is None or sum(map(len, run.kept)) < rows):
                run.read_frame()
        except BaseException:
            run.reply.close()
            raise
        self._run = run
        return run


def _tuples(batch: pa.RecordBatch) -> Iterator[tuple[Any, ...]]:
    return zip(*map(python_values, batch.columns), strict=True)
