"""A session: open profiles, and what can be asked of them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ._arguments import Option, PathName, flags, path_text, path_texts
from ._engine import Engine
from ._errors import UsageError, warn
from ._picture import Picture
from ._result import Result
from ._values import arrow_stream, parameter_row, table_of

if TYPE_CHECKING:
    from typing_extensions import Self

_OUTPUT_OPTIONS = {"output", "format", "max_rows"}


def open(*profiles: PathName | Iterable[PathName], **options: Option) -> Session:
    """Opens profiles: files, folders, globs, `s3://` prefixes or `NAME=PATH`. With none, `perf.data` if it exists.

    A dict names its paths. The options are those of the command, such as `symfs="dir"` or `skip_unreadable=True`.
    """
    return Session(*profiles, **options)


class Session:
    """Open profiles, with the tables, views and reports over them. Threads may share one.

    It is one `perfql` process, which ends with `close`, a `with` block, or the interpreter.
    """

    def __init__(self, *profiles: PathName | Iterable[PathName], **options: Option) -> None:
        if unused := sorted(_OUTPUT_OPTIONS & options.keys()):
            raise UsageError(f"{unused[0]} is only for the command; use a result's methods, or COPY in SQL")
        sources = path_texts(profiles)
        self._engine = Engine(flags(options))
        try:
            self.open(*sources)
            self._engine.pass_on_warnings()
        except BaseException:
            self.close()
            raise

    def open(self, *profiles: PathName | Iterable[PathName]) -> None:
        """Opens more profiles. One of the same name is replaced."""
        reply = self._engine.ask({"kind": "open", "profiles": path_texts(profiles)})
        reply.all_data()
        for note in reply.notes:
            warn(note)

    def sql(self, query: str, /, params: Sequence[Any] | Mapping[str, Any] | None = None, **named: Any) -> Result:
        """Runs SQL, and gives the rows of its last statement.

        Keywords, or a dict in `params`, give `$name` its value. A list in `params` is for `?`, or `$1` and so on.
        """
        if isinstance(params, str | bytes) or not isinstance(params, Iterable | None):
            raise UsageError(f"params is a list or a dict: write [{params!r}]")
        if not isinstance(params, Mapping):
            params = {str(number): value for number, value in enumerate([] if params is None else params, 1)}
        request = {"kind": "query", "text": query, "is_saved": False}
        return Result(self._engine, request, parameter_row({**params, **named}))

    execute = sql

    def report(self, name: str | os.PathLike[str], /, **parameters: Any) -> Result:
        """Runs a report by name, or a file of SQL, as `-f` does. Keywords are its `--set`."""
        request = {"kind": "query", "text": path_text(name), "is_saved": True}
        return Result(self._engine, request, parameter_row(parameters))

    def register(self, name: str, frame: object) -> None:
        """Copies a pandas or polars DataFrame, an Arrow table or a dict of columns into the table `name`.

        Its columns are named in lower case. An index of pandas is a column too, if it has a name.
        """
        self._engine.ask({"kind": "register", "name": name}, arrow_stream(table_of(name, frame))).all_data()

    def unregister(self, name: str) -> None:
        self._engine.ask({"kind": "unregister", "name": name}).all_data()

    def flamegraph(
        self, *profiles: PathName, diff: bool = False, title: str | None = None, **options: Option
    ) -> Picture:
        """Draws all open profiles, or those named. With `diff=True`, it compares the two that are named.

        The options are those of `perfql flamegraph`, such as `weight="wall"` or `own_frames=True`.
        """
        return self._draw("flamegraph", options, profiles=path_texts(profiles), diff=diff, title=title)

    def timeline(self, profile: PathName | None = None, *, title: str | None = None, **options: Option) -> Picture:
        """Draws how many threads of one profile ran when. The options are `lanes` and `time`."""
        return self._draw("timeline", options, profile=profile and path_text(profile), title=title)

    def close(self) -> None:
        """Ends the process. Results that were read to their end stay usable."""
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _draw(self, kind: str, options: Mapping[str, Option], **request: object) -> Picture:
        return Picture(self._engine.ask({"kind": kind, "flags": flags(options), **request}).all_data().decode())
