"""Times each query of natural.sql in perfql and in DuckDB, in turns, and prints a Markdown table.

perfql's time is its whole process, on perf.data. DuckDB's is the query alone, on a Parquet export of the same rows.
Both give Arrow, and a query whose rows differ is an error.
"""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb

EXPORTS = {
    "samples": "seq, time, elapsed, period, parallelism, tid, utid, comm, symbol, stack_id, stack",
    "frames": "stack_id, depth, name",
    "intervals": "utid, state, time, duration",
    "waits": "comm, time, duration",
}


def queries() -> dict[str, tuple[str, str]]:
    """perfql's spelling and DuckDB's, by name."""
    text = Path(__file__).with_name("natural.sql").read_text()
    found = re.findall(r"^-- name: (\w+)\n(.+);\n(?:-- duck: (.+);\n)?", text, re.MULTILINE)
    return {name: (ours, theirs or ours) for name, ours, theirs in found}


def run_perfql(command: list[str], sql: str, *flags: str) -> float:
    start = time.perf_counter()
    line = [*command, *flags, "-c", sql]
    done = subprocess.run(line, check=False, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"{sql}\n{done.stderr}")
    return time.perf_counter() - start


def run_duckdb(db: duckdb.DuckDBPyConnection, sql: str) -> float:
    start = time.perf_counter()
    db.sql(sql).to_arrow_table()
    return time.perf_counter() - start


def check_rows(db: duckdb.DuckDBPyConnection, sql: str, our_rows: Path) -> None:
    db.execute(f"CREATE OR REPLACE TABLE theirs AS {sql}")
    db.read_parquet(str(our_rows)).create_view("ours")
    differences = "(FROM ours EXCEPT ALL FROM theirs) UNION ALL (FROM theirs EXCEPT ALL FROM ours) LIMIT 3"
    if rows := db.execute(differences).fetchall():
        sys.exit(f"{sql}\nonly one engine gives {rows}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("perfql")
    parser.add_argument("profile")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", help="a pattern for the names of the queries")
    options = parser.parse_args()
    command = [options.perfql, options.profile]
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as db:
        for table, columns in EXPORTS.items():
            run_perfql(command, f"SELECT {columns} FROM {table}", "-o", f"{folder}/{table}.parquet")
            db.read_parquet(f"{folder}/{table}.parquet").create_view(table)
        print(f"| Query | perfql | DuckDB {duckdb.__version__} | Ratio |\n|---|--:|--:|--:|")
        ratios = []
        for name, (ours, theirs) in queries().items():
            if not re.search(options.only or "", name):
                continue
            run_perfql(command, ours, "-o", f"{folder}/rows.parquet")
            check_rows(db, theirs, Path(folder, "rows.parquet"))
            turns = [
                (run_perfql(command, ours, "--format", "arrow-stream"), run_duckdb(db, theirs))
                for _ in range(options.runs)
            ]
            own, other = (statistics.median(times) for times in zip(*turns, strict=True))
            ratios.append(own / other)
            print(f"| `{name}` | {own:.3f} s | {other:.3f} s | {own / other:.2f} |", flush=True)
        print(f"\nThe median ratio is {statistics.median(ratios):.2f}, and the greatest {max(ratios):.2f}.")


if __name__ == "__main__":
    main()
