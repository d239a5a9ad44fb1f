"""Paths and keywords, as the command spells them."""

import os
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from ._errors import UsageError

PathName: TypeAlias = str | bytes | os.PathLike[str]
Option: TypeAlias = PathName | int | float | bool | Iterable[PathName | int] | None


def path_text(path: PathName) -> str:
    """A path as perfql spells it, with an escape for each byte that is not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def path_texts(paths: Iterable[PathName | Iterable[PathName]]) -> list[str]:
    """A dict gives each of its paths a name, as `NAME=PATH` does."""
    paths = [
        [f"{name}={os.path.expanduser(path_text(path))}" for name, path in it.items()]
        if isinstance(it, Mapping)
        else it
        for it in paths
    ]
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
