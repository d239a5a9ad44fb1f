"""Exceptions and warnings. Their text is that of the `perfql` command."""

import itertools
import sys
import traceback
import warnings


class Error(Exception):
    """Any failure of perfql."""


class UsageError(Error, ValueError):
    """An option, a parameter or a name is wrong."""


class ProfileError(Error):
    """A profile is missing or damaged, or is no profile."""


class QueryError(Error):
    """The SQL is wrong, or failed while it ran."""


class AssertionFailed(Error):
    """An `assert()` did not hold, or a gate found a regression."""


class Inconclusive(Error):
    """A gate could not judge."""


class PerfqlWarning(UserWarning):
    """An answer is partial, or may mislead."""


EXCEPTIONS = {"Error": Error} | {kind.__name__: kind for kind in Error.__subclasses__()}


def warn(message: str) -> None:
    """Warns at the line that called this package, however deep in it the warning arose."""
    packages = [frame.f_globals.get("__package__") for frame, _ in traceback.walk_stack(sys._getframe())]
    own_frames = len(list(itertools.takewhile(lambda package: package == __package__, packages)))
    warnings.warn(message, PerfqlWarning, stacklevel=own_frames + 1)
