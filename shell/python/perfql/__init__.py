"""SQL over profiles: Linux perf.data, pprof, JFR and others.

with perfql.open("perf.data") as db:
    db.report("summary").show()
    db.sql("SELECT symbol, count(*) FROM samples WHERE comm = $comm GROUP BY 1", comm="worker").to_pandas()
"""

from ._errors import AssertionFailed, Error, Inconclusive, PerfqlWarning, ProfileError, QueryError, UsageError
from ._picture import Picture
from ._result import Result
from ._session import Session, open

__all__ = [
    "AssertionFailed",
    "Error",
    "Inconclusive",
    "PerfqlWarning",
    "Picture",
    "ProfileError",
    "QueryError",
    "Result",
    "Session",
    "UsageError",
    "open",
]
