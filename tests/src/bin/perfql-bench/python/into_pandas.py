"""Times small queries in an open session, and a million rows into pandas beside the command's Arrow export."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import pandas
import perfql

DEMO = Path(__file__).parents[5] / "demo"
SMALL = "SELECT symbol, count(*) FROM samples WHERE comm = $comm GROUP BY 1"
LARGE = "SELECT time, pid, tid, comm, dso, symbol, period, latency FROM samples LIMIT 1000000"


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def second_query() -> float:
    with perfql.open(DEMO / "demo.data", symfs=DEMO / "symfs") as db:
        db.sql(SMALL, comm="packer").fetchall()
        return seconds(lambda: db.sql(SMALL, comm="worker").fetchall())


def million_rows(profile: str, runs: int, file: Path) -> str:
    # Two copies, since the profile alone has fewer rows.
    profiles = [f"one={profile}", f"two={profile}"]

    def export() -> None:
        command = [os.environ["PERFQL_BINARY"], *profiles, "-c", LARGE, "-o", str(file)]
        subprocess.run(command, check=True, stderr=subprocess.DEVNULL)

    def fetch() -> int:
        with perfql.open(profiles) as db:
            return len(db.sql(LARGE).to_pandas())

    export()
    rows = fetch()
    assert rows == len(pandas.read_feather(file))
    rounds = [(seconds(export), seconds(fetch)) for _ in range(runs)]
    exported, fetched = (statistics.median(times) for times in zip(*rounds, strict=True))
    measured = f"{rows} rows into pandas, from opening to closing: {fetched:.3f} s, and {exported:.3f} s to export"
    return f"| python | {measured} | {fetched / exported:.2f}x | at most 1.2x |"


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("profile")
    parser.add_argument("--runs", type=int, required=True)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", perfql.PerfqlWarning)
    small = statistics.median(second_query() for _ in range(5 * arguments.runs))
    print(f"| python | A session's second query, by symbol on the demo | {small * 1e3:.1f} ms | at most 10 ms |")
    with tempfile.TemporaryDirectory() as folder:
        print(million_rows(arguments.profile, arguments.runs, Path(folder) / "export.arrow"))


main()
