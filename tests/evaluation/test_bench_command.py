import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from toolsift.cli import main

TOOLS = [
    {"name": "get_weather", "description": "Get the weather in a city."},
    {"name": "mail.send", "description": "Send an e-mail."},
    {"name": "play_music", "description": "Play a song."},
    {"type": "web_search"},
]
TURNS = """query,tools,kind
Is it raining in Hue?,get_weather,[/bold]
E-mail Lan the report,mail.send,plain
Play some jazz,get_weather,plain
Hello!,,
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tools.json").write_text(json.dumps(TOOLS))
    Path("turns.csv").write_text(TURNS)


def bench(*arguments):
    return CliRunner().invoke(main, ["bench", *arguments], env={"COLUMNS": "40"})


def test_the_bundled_sample_keeps_its_recall():
    result = bench("--json", "--min-recall", "0.95")
    assert result.exit_code == 0, result.output
    [sample] = json.loads(result.stdout)["sets"]
    assert list(sample["recall"]) == ["1", "3", "5", "10", "15"]
    assert set(sample["by_lang"]) == {"en", "vi"}
    assert sample["p95_ms"] >= sample["p50_ms"] > 0


def test_a_table_that_a_narrow_terminal_does_not_cut():
    result = bench("tools.json", "turns.csv", "-k", "1")
    assert result.exit_code == 0, result.output
    assert "[/bold]" in result.stdout and "…" not in result.stdout
    assert ["turns", "3", "66.7"] in [line.split()[:3] for line in result.stdout.splitlines()]


@pytest.mark.parametrize(("floor", "status"), [("0.66", 0), ("0.67", 1)])
def test_min_recall_gates_but_still_reports(floor, status):
    result = bench("tools.json", "turns.csv", "-k", "1", "--min-recall", floor, "--json", "--html", "r.html")
    assert result.exit_code == status
    assert json.loads(result.stdout)["mean"]["recall"]["1"] == pytest.approx(2 / 3)
    assert "Play some jazz" in Path("r.html").read_text(encoding="utf-8")


def test_limit():
    assert json.loads(bench("--limit", "6", "--json").stdout)["mean"]["turns"] <= 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--min-recall", "90"], "such as 0.9"),
        (["--min-recall", "nan"], "such as 0.9"),
        (["--html", "tools.json", "turns.csv"], "name an .html file"),
        (["--html", "missing/r.html"], "a folder that exists"),
        (["tools.json", "missing.csv"], "missing.csv does not exist"),
    ],
)
def test_mistakes_get_a_message_and_lose_nothing(arguments, message):
    result = bench(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert json.loads(Path("tools.json").read_text()) == TOOLS
