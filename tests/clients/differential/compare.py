"""Runs random queries on perfql's servers, in turn, and on DuckDB over an export of the same tables.

Usage: compare.py FIRST_SEED COUNT URL...

Each must give the same rows, or be refused with a hint that says how to write it.
"""

import sys
from collections import Counter
from decimal import Decimal

import duckdb
from adbc_driver_flightsql import dbapi

from queries import TABLES, Generator

# A larger answer takes long to compare, and shows nothing that a smaller one does not.
MOST_ROWS = 20_000


def fetch(server, sql):
    with server.cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetch_arrow_table()


def rows_of(table, is_ordered):
    def plain(cell):
        return int(cell) if isinstance(cell, Decimal) else cell

    columns = [map(plain, column.to_pylist()) for column in table.columns]
    rows = [repr(row) for row in zip(*columns)]
    return rows if is_ordered else sorted(rows)


def export(server):
    reference = duckdb.connect()
    reference.execute(
        "SET threads = 1; SET memory_limit = '1GB'; SET temp_directory = ''"
    )
    for table, kinds in TABLES.items():
        columns = {name for names in kinds.values() for name in names}
        columns |= {
            "samples": {"seq", "period", "ip"},
            "switches": {"seq"},
            "mappings": {"seq"},
        }.get(table, set())
        exported = fetch(server, f"SELECT {', '.join(columns)} FROM {table}")
        assert exported.num_rows > 0, table
        reference.from_arrow(exported).create(table)
    return reference


def judge(reference, server, sql, is_ordered):
    """The outcome, and what to print about it."""
    try:
        expected = reference.sql(sql).limit(MOST_ROWS).to_arrow_table()
    except duckdb.Error:
        return "not run by DuckDB", None
    if expected.num_rows == MOST_ROWS:
        return "too large", None
    try:
        got = rows_of(fetch(server, sql), is_ordered)
    except (dbapi.Error, OSError, ValueError) as error:
        # Every column has a name of its own, so advice to rename one is no help.
        if "hint: " in str(error) and "the same name" not in str(error):
            return "refused: " + str(error).split("hint: ")[1][:50], None
        return "FAILED", str(error)[:400]
    expected = rows_of(expected, is_ordered)
    if got == expected:
        return ("equal" if got else "equal and empty"), None
    extra, missing = Counter(got) - Counter(expected), Counter(expected) - Counter(got)
    return (
        "DIFFERENT",
        f"extra {extra.most_common(3)}, missing {missing.most_common(3)}",
    )


def main():
    first, count, *urls = sys.argv[1:]
    servers = [dbapi.connect(url, autocommit=True) for url in urls]
    reference, outcomes = export(servers[0]), Counter()
    for seed in range(int(first), int(first) + int(count)):
        sql, is_ordered = Generator(seed).query()
        outcome, detail = judge(
            reference, servers[seed % len(servers)], sql, is_ordered
        )
        outcomes[outcome] += 1
        if detail:
            print(f"{outcome}, seed {seed}: {detail}\n  {sql}", flush=True)
    for outcome, times in outcomes.most_common():
        print(times, outcome)
    # A generator whose queries are often refused, or mostly empty, would prove little.
    refused = sum(times for it, times in outcomes.items() if it.startswith("refused"))
    is_sound = outcomes["equal"] > int(count) / 2 and refused < int(count) / 20
    sys.exit(outcomes["FAILED"] + outcomes["DIFFERENT"] > 0 or not is_sound)


if __name__ == "__main__":
    main()
