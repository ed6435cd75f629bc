"""Routers and `toolsift index` over each kind of stored index."""

import json
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest
from click.testing import CliRunner
from langchain_core.embeddings import DeterministicFakeEmbedding

from toolsift import ToolRouter
from toolsift.cli import main
from toolsift.errors import StorageError
from toolsift_indexes import open_index

JARGON = "run the purple flamingo routine"


@pytest.fixture
def tools(catalog):
    """Without examples, so that each has one vector."""
    weather = [tool for tool in catalog if tool["name"] == "get_weather"]
    others = [tool for tool in catalog if tool not in weather][:19]
    return [{key: value for key, value in tool.items() if key != "examples"} for tool in weather + others]


@pytest.fixture
def saved(tmp_path):
    def saved(tools):
        (tmp_path / "tools.json").write_text(json.dumps(tools))
        return str(tmp_path / "tools.json")

    return saved


def index_command(*arguments):
    result = CliRunner().invoke(main, ["index", *arguments, "--json"])
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_a_restart_embeds_nothing_and_keeps_its_lessons(location, tools, embedded):
    first = ToolRouter(tools, index=location)
    untaught = first.search(JARGON)
    first.learn(JARGON, "get_weather")
    assert len(embedded) == len(tools)
    second = ToolRouter(tools, index=location)
    assert len(embedded) == len(tools)
    assert second.search(JARGON) == first.search(JARGON) != untaught


def test_replicas_share_vectors_lessons_and_forgetting(location, tools, embedded):
    one, other = (ToolRouter(tools[:-1], index=location) for _ in range(2))
    one.add(tools[-1])
    other.sync(tools)
    assert len(embedded) == len(tools)
    untaught = other.search(JARGON)
    one.learn(JARGON, "get_weather")
    eventually(lambda: other.search(JARGON) == one.search(JARGON) != untaught)
    other.forget()
    eventually(lambda: one.search(JARGON) == untaught)


@pytest.mark.parametrize("number", [np.nan, np.inf, 7])
def test_damaged_vectors_are_embedded_again(tmp_path, tools, embedded, caplog, number):
    path = tmp_path / "a.index"
    expected = ToolRouter(tools, index=path).search(JARGON)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE vectors SET vector = ? WHERE rowid < 3", [np.full(384, number, "<f4").tobytes()])
    assert [ToolRouter(tools, index=path).search(JARGON) for _ in range(2)] == [expected] * 2
    assert len(embedded) == len(tools) + 2
    assert caplog.text.count("damaged") == 1


def test_another_model_is_refused(location, tools):
    ToolRouter(tools, index=location)
    with pytest.raises(StorageError, match="holds vectors of the model"):
        ToolRouter(tools, index=location, model=DeterministicFakeEmbedding(size=384))


def test_a_file_holds_no_text_of_a_request(tmp_path, tools):
    ToolRouter(tools, index=tmp_path / "a.index").learn(JARGON, "get_weather")
    assert b"flamingo" not in (tmp_path / "a.index").read_bytes()


def test_the_command_builds_updates_and_describes(location, tools, saved, embedded):
    built = index_command(location, saved(tools))
    assert [built[key] for key in ("tools", "embedded", "deleted", "vectors", "format")] == [20, 20, 0, 20, 1]
    ToolRouter(saved(tools), index=location).learn(JARGON, "get_weather")
    assert len(embedded) == 20

    changed = saved([tools[0] | {"description": "Tell the forecast."}, *tools[1:-1]])
    kept = index_command(location, "--catalog", changed, "--keep-unused")
    assert [kept[key] for key in ("tools", "embedded", "deleted", "vectors")] == [19, 1, 0, 21]
    pruned = index_command(location, changed)
    assert [pruned[key] for key in ("embedded", "deleted", "vectors", "learned_tools")] == [0, 2, 19, 1]
    assert index_command(location).items() < pruned.items()
    assert "vectors        19\n" in CliRunner().invoke(main, ["index", location]).stdout


def test_the_command_forgets(location, tools):
    ToolRouter(tools, index=location).learn(JARGON, [tool["name"] for tool in tools[:3]])
    typo = CliRunner().invoke(main, ["index", location, "--forget", tools[1]["name"], "--forget", "get_wether"])
    assert typo.exit_code == 2 and "'get_wether'" in typo.stderr
    assert index_command(location, "--forget", "get_weather")["learned_tools"] == 2
    forgotten = index_command(location, "--forget-all")
    assert (forgotten["learned_tools"], forgotten["vectors"]) == (0, 20)


def test_the_command_forgets_a_tool_that_was_only_counted(location):
    index = open_index(location, "model")
    index.add_lessons({}, {("after", "a", "b"): 1, ("after", "b", "c"): 1})
    index_command(location, "--forget", "a")
    assert index.counts() == {("after", "b", "c"): 1}


def test_the_command_creates_nothing_from_bad_input(location, saved):
    for arguments, cause in [([saved([{"description": "No name."}])], "tools.json"), ([], "There is no index")]:
        result = CliRunner().invoke(main, ["index", location, *arguments])
        assert result.exit_code == 2 and cause in result.stderr


def test_the_command_shows_progress_on_a_terminal(tmp_path, tools, saved):
    result = CliRunner().invoke(
        main, ["index", str(tmp_path), saved(tools)], env={"TTY_COMPATIBLE": "1", "TERM": "xterm"}
    )
    assert "20/20" in result.stderr


def test_processes_build_one_index_at_once(location, tools, saved, embedded):
    command = [sys.executable, "-c", "from toolsift.cli import main; main()", "index", location, saved(tools)]
    assert [process.wait() for process in [subprocess.Popen(command) for _ in range(2)]] == [0, 0]
    assert ToolRouter(saved(tools), index=location).index.describe().vectors == len(tools)
    assert embedded == []
