"""The process behind a session: cancelling, ending, and who can reach it."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import perfql
import pytest

ENDLESS = "SELECT count(*) FROM range(9000000000000) WHERE value % 7 = 8"


def status(pid):
    """The fields of /proc/PID/stat from the state on, or those of a zombie if it is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return ["Z", "0"]


def engines(parent):
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if status(entry.name)[1] == str(parent) and b"python-session" in (entry / "cmdline").read_bytes():
                found.append(int(entry.name))
    return found


def is_busy(pid):
    before = int(status(pid)[11])
    time.sleep(0.3)
    return int(status(pid)[11]) > before + 2


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextlib.contextmanager
def interpreter(script):
    """Runs a script in a process group of its own, and gives it and its engine once the script has printed a line."""
    line = [sys.executable, "-uc", "import perfql, os, signal, sys\ndb = perfql.open()\n" + script]
    pipe = subprocess.PIPE
    with subprocess.Popen(line, stdin=pipe, stdout=pipe, text=True, start_new_session=True) as process:
        try:
            assert process.stdout.readline()
            yield process, *engines(process.pid)
        finally:
            process.kill()


@pytest.mark.parametrize("imports", ["", "import polars"])
def test_ctrl_c_cancels_the_query_and_keeps_the_session(imports):
    script = f"""
signal.signal(signal.SIGINT, signal.default_int_handler)
{imports}
db.sql("CREATE VIEW kept AS SELECT 7")
try:
    print()
    db.sql({ENDLESS!r})
except KeyboardInterrupt:
    print(db.sql("FROM kept").fetchall())
    input()
"""
    with interpreter(script) as (process, engine):
        wait_until(lambda: is_busy(engine))
        # A terminal signals the whole group.
        os.killpg(process.pid, signal.SIGINT)
        assert process.stdout.readline() == "[(7,)]\n"
        wait_until(lambda: not is_busy(engine))


@pytest.mark.parametrize("before", ["", "if not os.fork(): sys.stdin.read(); os._exit(0)\n"], ids=["alone", "forked"])
def test_a_killed_interpreter_takes_its_busy_engine_along(before):
    with interpreter(f"{before}print()\ndb.sql({ENDLESS!r})") as (process, engine):
        wait_until(lambda: is_busy(engine))
        process.kill()
        wait_until(lambda: status(engine)[0] == "Z")


def test_a_forked_child_neither_uses_nor_ends_the_session():
    script = """
unread = db.sql("FROM range(1000000)")
if not os.fork():
    try:
        db.sql("SELECT 1")
    except perfql.Error as error:
        print()
        print(error)
    sys.exit()
os.wait()
print(len(unread.to_arrow()))
input()
"""
    with interpreter(script) as (process, _):
        assert "forked" in process.stdout.readline()
        assert process.stdout.readline() == "1000000\n"


def test_closing_or_dropping_a_session_ends_its_process():
    with perfql.open() as db:
        small, large = db.sql("SELECT 1"), db.sql("FROM range(10000000)")
        assert len(engines(os.getpid())) == 1
    assert engines(os.getpid()) == [] and small.fetchall() == [(1,)]
    for ask in [large.fetchall, lambda: db.sql("SELECT 1")]:
        with pytest.raises(perfql.Error, match="closed"):
            ask()
    assert perfql.open().sql("SELECT 2").fetchall() == [(2,)]
    assert engines(os.getpid()) == []


def test_a_killed_engine_is_an_error(db):
    os.kill(*engines(os.getpid()), signal.SIGKILL)
    with pytest.raises(perfql.Error, match="signal 9"):
        db.sql("SELECT 1")


def test_the_engine_has_only_sockets_without_an_address(db):
    unread = db.sql("FROM range(10000000)")
    [engine] = engines(os.getpid())
    links = [os.readlink(it) for it in Path(f"/proc/{engine}/fd").iterdir()]
    sockets = {link[len("socket:[") : -1] for link in links if link.startswith("socket:")}
    rows = [line.split() for line in Path("/proc/net/unix").read_text().splitlines()]
    assert len(sockets) >= 2 and sockets <= {row[6] for row in rows if len(row) == 7}
    assert unread.fetchone() == (0,)


def test_threads_share_a_session(db):
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda n: db.sql("SELECT $n + count(*) * 0 FROM samples", n=n).fetchone(), range(64)))
    assert answers == [(n,) for n in range(64)]
