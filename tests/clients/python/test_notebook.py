"""What a notebook shows."""

import html
import re
import xml.etree.ElementTree as xml

import nbclient
import nbformat
import perfql


def test_the_example_notebook_shows_tables_and_pictures(demo):
    examples = demo.parent / "examples"
    notebook = nbformat.read(examples / "notebook.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=examples)
    summary, graph, timeline, gains, teams = [out["data"] for cell in notebook.cells for out in cell.get("outputs", [])]
    assert "<table>" in summary["text/html"] and "fetch_schema" in summary["text/html"]
    assert "fetch_schema" in graph["image/svg+xml"] and graph["text/html"].startswith("<iframe sandbox")
    assert "warmer" in timeline["image/svg+xml"] and "transform" in gains["text/html"]
    assert re.search(r"network +300.0\ndata +171.0", teams["text/plain"])


def test_the_manuals_example_runs(demo, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert command("pack", demo / "demo.data", "-o", "perf.data").returncode == 0
    exec((demo.parent / "docs/python.md").read_text().split("```")[1].removeprefix("python"), {})  # noqa: S102
    assert "build_index" in (tmp_path / "wall.svg").read_text()
    assert (tmp_path / "wall.svg").stat().st_mode & 0o077 == 0


def test_pictures_are_the_commands(demo, command):
    one, other = f"one={demo}/demo.data", f"other={demo}/pipeline.data"
    with perfql.open(one, other, symfs=demo / "symfs") as db:
        graph = db.flamegraph("one", title="T", comms=["worker", "packer"], own_frames=True)
        assert graph.svg == command("flamegraph", one, "--title=T", "--comms=worker,packer", "--own-frames").stdout
        diff = db.flamegraph("one", "other", diff=True, title="T")
        assert diff.svg == command("flamegraph", "--diff", one, other, "--title=T").stdout
        assert (
            db.timeline("other", lanes="thread").svg
            == command("timeline", other, "--lanes=thread", "--format=svg").stdout
        )


def test_text_stays_text(db):
    name = '<script>alert("x")</script>\x1b[2J'
    result = db.sql('SELECT [$name] AS stack, 1 AS "<b>"', name=name)
    shown = db.sql('SELECT $name AS "<b>"', name=name)
    assert "\x1b" not in repr(shown)
    assert [cell.text for cell in xml.fromstring(shown._repr_html_()).iter() if cell.text] == [
        "<b>",
        name[:-4] + "\\x1b[2J",
    ]
    page = html.unescape(result.flamegraph()._repr_html_().split('srcdoc="')[1].split('"')[0])
    assert "&lt;script&gt;alert" in page and "<script>alert" not in page


def test_a_huge_result_shows_its_first_rows(db):
    assert re.fullmatch(r"40 of at least [\d,]+ rows", repr(db.sql("FROM range(9000000000000)")).splitlines()[-1])
