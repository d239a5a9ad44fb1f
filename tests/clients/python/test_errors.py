"""Errors are exceptions, and warnings are Python's, with the command's words."""

import perfql
import pytest


def test_an_error_has_the_commands_message_and_keeps_the_session(db, command, demo):
    query = "SELECT symbl FROM samples"
    with pytest.raises(perfql.QueryError) as raised:
        db.sql(query)
    assert f"error: {raised.value}\n" == command(demo / "demo.data", "-c", query).stderr
    assert db.sql("SELECT 1").fetchall() == [(1,)]


@pytest.mark.parametrize(
    ("ask", "kind", "words"),
    [
        (lambda db: db.sql("SELEC 1"), perfql.QueryError, "SELEC"),
        (lambda db: db.sql(" -- nothing"), perfql.UsageError, "no SQL"),
        (lambda db: db.sql("SELECT assert(false, 'too slow')"), perfql.AssertionFailed, "too slow"),
        (lambda db: db.report("regression_gate"), perfql.Inconclusive, "^cannot judge"),
        (lambda db: db.report("gain"), perfql.Error, "gains"),
        (lambda db: db.report("gains", tops=1), perfql.UsageError, r"no \$tops.*top"),
        (lambda db: db.sql("SELECT $a", a=object()), perfql.UsageError, r"\$a"),
        (lambda db: db.register("t", 7), perfql.UsageError, "cannot be a table"),
        (lambda db: db.register("t", {"a": "abc"}), perfql.UsageError, "dict of lists"),
        (lambda db: db.register("t", {"a": [1], "A": [2]}), perfql.UsageError, "two columns called a"),
        (lambda db: db.sql("SELECT ?", 5), perfql.UsageError, r"write \[5\]"),
        (lambda db: db.sql("SELECT ?", [1, 2]), perfql.UsageError, "one value for each"),
        (lambda _: perfql.open(output="rows.csv"), perfql.UsageError, "COPY"),
        (lambda db: db.flamegraph(weight="wal"), perfql.UsageError, "wall"),
        (lambda db: db.flamegraph("other"), perfql.UsageError, "no open profile"),
        (lambda db: db.open("missing.data"), perfql.ProfileError, "missing.data"),
        (lambda _: perfql.open([]), perfql.UsageError, "empty"),
        (lambda _: perfql.open(simfs="x"), perfql.UsageError, "symfs"),
        (lambda _: perfql.open(symfs="missing"), perfql.Error, "^cannot read --symfs missing"),
    ],
)
def test_a_mistake_raises_at_its_call(db, ask, kind, words):
    with pytest.raises(kind, match=words):
        ask(db)


def test_a_warning_is_given_at_the_users_line_for_each_query(demo):
    with perfql.open(demo / "demo.data") as db:
        for _ in range(2):
            with pytest.warns(perfql.PerfqlWarning, match="packer") as caught:
                result = db.sql("SELECT DISTINCT symbol FROM samples")
            assert [str(it.message) for it in caught] == result.warnings
            assert caught[0].filename == __file__


def test_a_mistake_in_the_library_is_a_warning(demo, tmp_path):
    (tmp_path / "broken.sql").write_text("SELEC 1")
    with pytest.warns(perfql.PerfqlWarning, match="broken.sql"):
        perfql.open(demo / "demo.data", library=tmp_path).close()
