"""Rows arrive whole and with their types, by every way of reading them."""

import datetime
import json
import math
import subprocess
import sys

import duckdb
import pandas
import perfql
import polars
import pyarrow as pa
import pyarrow.parquet
import pytest

MANY = 1_000_000
NUMBERS = f"SELECT value AS n FROM range({MANY})"
BY_SYMBOL = "SELECT symbol, count(*) AS n FROM samples WHERE comm = $comm GROUP BY 1 ORDER BY 2 DESC, 1"


@pytest.fixture
def reference(command, demo, tmp_path):
    """DuckDB, over the command's export of the samples."""
    file = tmp_path / "samples.parquet"
    assert command(demo / "demo.data", "-c", "SELECT * FROM samples", "-o", file).returncode == 0
    connection = duckdb.connect()
    connection.register("samples", pyarrow.parquet.read_table(file))
    return connection


def test_each_way_of_reading_gives_duckdbs_rows(db, reference):
    expected = reference.execute(BY_SYMBOL, {"comm": "worker"}).fetchall()
    assert len(expected) > 1
    result = db.sql(BY_SYMBOL, comm="worker")
    assert list(result.to_pandas().itertuples(index=False)) == expected
    assert result.to_polars().rows() == expected
    assert [tuple(row.values()) for row in result.to_arrow().to_pylist()] == expected
    assert result.fetchall() == list(result) == expected
    assert duckdb.sql("FROM result").fetchall() == polars.DataFrame(result).rows() == expected
    assert [result.fetchone(), *result.fetchall(), result.fetchone()] == [*expected, None]
    assert (result.columns, result.warnings) == (["symbol", "n"], [])


def test_every_column_of_samples_converts(db, reference):
    result, [(count,)] = db.sql("SELECT * FROM samples"), reference.sql("SELECT count(*) FROM samples").fetchall()
    assert len(result.to_pandas()) == len(result.to_polars()) == len(result.fetchall()) == count


def test_no_rows_keep_their_columns(db):
    assert list(db.sql("SELECT tid, symbol FROM samples WHERE false").to_pandas().columns) == ["tid", "symbol"]
    assert db.sql("CREATE VIEW v AS SELECT 1").fetchall() == []


def test_a_null_does_not_round_addresses_and_times_in_pandas(db):
    frame = db.sql(
        "SELECT * FROM (VALUES (0xffffffff81000001, 9007199254740993), (NULL, NULL)) t(ip, time)"
    ).to_pandas()
    assert (int(frame.ip[0]), int(frame.time[0])) == (0xFFFFFFFF81000001, 2**53 + 1)


@pytest.mark.parametrize(
    "value",
    [
        *[None, True, -7, -(2**63), 2**64 - 1, 0.1, math.inf, b"\0\xff", ["a", "b"], [1, 2**64 - 1]],
        *["", "007", "1.10", "true", "'; DROP VIEW samples; --", "a''b\\", "ü\n\r\n$x"],
        datetime.datetime(2026, 3, 1, 12, 0, 0, 250, datetime.UTC),
        datetime.date(2026, 3, 1),
    ],
    ids=repr,
)
def test_a_parameter_comes_back_as_it_was_given(db, value):
    results = [db.sql("SELECT $it", it=value), db.sql("SELECT ?", [value]), db.sql("SELECT $it", params={"it": value})]
    assert [result.fetchall() for result in results] == [[(value,)]] * 3


def test_values_of_pandas_keep_their_meaning_as_parameters(demo):
    db = perfql.open(demo / "pipeline.data")
    times = db.sql("SELECT timestamp FROM samples ORDER BY time LIMIT 3").to_pandas().timestamp
    assert any(time.nanosecond > 0 for time in times)
    count = "SELECT count(*) FROM samples WHERE "
    assert db.sql(count + "timestamp <= ?", [times[2]]).fetchall() == [(3,)]
    assert db.sql(count + "timestamp = ANY(?)", [times]).fetchall() == [(3,)]
    assert db.sql(count + "timestamp - ? <= ?", [times[2] - times[0], times[0]]).fetchall() == [(3,)]
    assert db.sql("SELECT ? AS a, ? AS b", [pandas.NA, pandas.NaT]).fetchall() == [(None, None)]


def test_times_are_cut_to_microseconds_without_pandas():
    script = """
import sys
class NoPandas:
    def find_spec(self, name, *_):
        if name == "pandas":
            raise ImportError
sys.meta_path.insert(0, NoPandas())
import perfql
result = perfql.open().sql("SELECT t, [t] AS l, t - t AS d FROM (SELECT TIMESTAMP '2026-03-01 12:00:00.123456789' AS t)")
assert "12:00:00.123456 " in repr(result)
print(result.fetchall())
"""
    time = datetime.datetime.fromisoformat("2026-03-01 12:00:00.123456")
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed == f"{[(time, [time], datetime.timedelta(0))]}\n"


def test_none_leaves_a_reports_default(db):
    assert db.report("hot_functions", top=None).fetchall() == db.report("hot_functions").fetchall() != []


def test_a_dict_names_profiles(demo):
    with perfql.open({"old": demo / "demo.data", "new": demo / "pipeline.data"}) as db:
        assert sorted(db.sql("SELECT profile FROM profiles")) == [("new",), ("old",)]


def test_a_report_is_the_commands(db, command, demo):
    printed = command(demo / "demo.data", "-f", "callers", "--set", "symbol=digest", "--set", "top=1", "--format=json")
    assert db.report("callers", symbol="digest", top=1).to_arrow().to_pylist() == json.loads(printed.stdout) != []


def test_an_empty_report_says_why(db):
    with pytest.warns(perfql.PerfqlWarning):
        assert "no rows: " in repr(db.report("syscalls"))


def test_a_large_result_streams_and_can_be_read_again(db):
    result = db.sql(f"CREATE VIEW numbers AS {NUMBERS}; FROM numbers")
    for _ in range(2):
        assert sum(pa.table(result)["n"].to_numpy()) == MANY * (MANY - 1) // 2
    assert duckdb.sql("SELECT count(*) FROM result").fetchall() == [(MANY,)]
    assert next(iter(result)) == (0,)
    assert len(result.to_pandas()) == MANY


def test_streaming_holds_few_rows(db):
    before, most, rows = pa.total_allocated_bytes(), 0, 0
    for batch in db.sql(f"SELECT value FROM range({20 * MANY})").batches():
        most, rows = max(most, pa.total_allocated_bytes() - before), rows + len(batch)
    assert rows == 20 * MANY and most < 4 * MANY


def test_unread_results_hold_up_no_other_query(db):
    unread = [db.sql(NUMBERS) for _ in range(20)]
    assert db.sql("SELECT 1").fetchall() == [(1,)]
    assert [len(result.to_arrow()) for result in unread] == [MANY] * 20


def test_a_late_error_never_leaves_part_of_the_rows(db):
    result = db.sql(f"SELECT 1 / ({MANY - 1} - value) FROM range({MANY})")
    for read in [result.to_arrow, result.fetchall, lambda: result.fetchmany(MANY), result.to_pandas]:
        with pytest.raises(perfql.QueryError, match="zero"):
            read()
    with pytest.raises(perfql.Error, match="run the query again"):
        result.fetchone()


@pytest.mark.parametrize("kind", [dict, pandas.DataFrame, polars.DataFrame, pa.table])
def test_a_frame_joins_as_in_duckdb(db, reference, kind):
    owners = {"symbol": ["build_index", "compress_block", None], "team": ["a", "b", "c"]}
    query = "SELECT team, count(*) FROM samples JOIN owners USING (symbol) GROUP BY 1 ORDER BY 1"
    reference.register("owners", pa.table(owners))
    db.register("owners", {"replaced": [1]})
    db.register("Owners", kind(owners))
    assert db.sql(query).fetchall() == reference.sql(query).fetchall() != []
    db.unregister("owners")
    with pytest.raises(perfql.QueryError, match="owners"):
        db.sql(query)


def test_capitals_in_a_frames_names_do_not_matter_as_in_duckdb(db, reference):
    query = "SELECT count(*) FROM samples WHERE EXISTS (SELECT 1 FROM t WHERE Symbol = samples.symbol)"
    for session in db, reference:
        session.register("t", pandas.DataFrame({"Symbol": ["build_index"]}))
    assert db.sql(query).fetchall() == reference.sql(query).fetchall()


def test_only_a_named_index_is_a_column(db):
    frame = pandas.DataFrame({"tid": [100, 101, 102], "n": [4, 5, 6]})
    for given, rows in [(frame.set_index("tid"), frame), (frame.iloc[[0, 2, 1]], frame.iloc[[0, 2, 1]])]:
        db.register("t", given)
        assert db.sql("FROM t").to_arrow().to_pydict() == rows.to_dict("list")


def test_a_dict_may_hold_kernel_addresses(db):
    db.register("t", {"ip": [None, 2**64 - 1]})
    assert db.sql("FROM t").fetchall() == [(None,), (2**64 - 1,)]


def test_a_frame_cannot_replace_a_shipped_table(db):
    for change in [lambda: db.register("samples", {"a": [1]}), lambda: db.unregister("samples")]:
        with pytest.raises(perfql.UsageError, match="samples"):
            change()


def test_copy_writes_a_file(db, tmp_path):
    db.sql(f"COPY (SELECT 7 AS n) TO '{tmp_path}/n.csv'")
    assert (tmp_path / "n.csv").read_text() == "n\n7\n"
