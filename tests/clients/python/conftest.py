import subprocess
import sys
from pathlib import Path

import perfql
import pytest

ROOT = Path(__file__).parents[3]


@pytest.fixture
def demo():
    return ROOT / "demo"


@pytest.fixture
def db(demo):
    with perfql.open(demo / "demo.data", symfs=demo / "symfs") as session:
        yield session


@pytest.fixture
def command(demo):
    """Runs the `perfql` command, whose answers the other tests check against perf."""

    def run(*arguments):
        line = [sys.executable, "-m", "perfql", *arguments, "--symfs", demo / "symfs"]
        return subprocess.run(line, capture_output=True, text=True, check=False)

    return run
