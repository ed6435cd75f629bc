"""Replaying runs: the figures, the advice, and the commands."""

import json
import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from toolsift import ToolRouter
from toolsift.catalog import BUNDLED
from toolsift.cli import main
from toolsift.evaluation import Prices, Run, RunScores, RunSet, evaluate_runs, score_runs
from toolsift.integrations.binding import Binding

CITIES = ("Hanoi", "Hue", "Paris", "Lima", "Oslo", "Cairo")
ODD = "merge_pull_request"  # nothing in a question on the weather points to it
CATALOG = str(BUNDLED)


def conversation(request, *steps):
    messages = [{"role": "user", "content": request}]
    for number, names in enumerate(map(str.split, steps)):
        calls = [{"id": f"{n}{number}", "type": "function", "function": {"name": n, "arguments": "{}"}} for n in names]
        messages.append({"role": "assistant", "content": "", "tool_calls": calls})
        messages += [{"role": "tool", "tool_call_id": call["id"], "content": "ok"} for call in calls]
    return [*messages, {"role": "assistant", "content": "Done."}]


def weather(city, *more):
    return conversation(f"What's the weather in {city}?", "get_weather", ODD, *more)


def write(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def toolsift(*arguments, status=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def bench(*arguments):
    return json.loads(toolsift("bench", *arguments, "--json").stdout)["sets"][0]


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("runs.jsonl", [{"messages": weather(city)} for city in CITIES])


def test_recall_is_pooled_over_first_calls():
    class FirstOnly:
        def __init__(self, tools):
            self.names = [tool["name"] for tool in tools]

        def retrieve(self, messages, k):
            return self.names

    runs = [Run(conversation("Go", *steps)) for steps in (["a", "a", "a unknown"], ["a b", "c", "b"], [])]
    scores = RunScores.of(score_runs(RunSet("s", [{"name": name} for name in "abc"], runs), FirstOnly, max_tools=1))
    assert scores.first_use_recall.value == 2 / 4
    assert scores.call_recall.value == 4 / 7
    assert scores.runs_with_no_miss.value == 1 / 2


@pytest.mark.parametrize("way", ["list", "inline"])
def test_a_run_is_scored_as_if_it_were_the_only_one(catalog, way):
    """Two runs open alike. What a search found in the first must not be bound in the second."""
    runs = [Run(conversation("Weather in Hue?", *steps)) for steps in ([ODD], ["get_weather", ODD])]
    both, alone = (evaluate_runs([RunSet("s", catalog, each)], compare=False) for each in (runs, runs[1:]))
    [outcome] = alone.sets[0].given.outcomes[way]
    assert both.sets[0].given.outcomes[way][1] == outcome
    assert (outcome.missed, outcome.searches, outcome.steps_lost) == ([ODD], 1, 0)


def test_the_cost_follows_the_prices(router, catalog):
    run = Run(conversation("What's the weather in Hue?", "get_weather"))

    def costs(**prices):
        report = evaluate_runs([RunSet("s", catalog, [run])], prices=Prices(**prices), compare=False)
        return report.scores["list"].tokens_a_run, report.scores["list"].tokens_a_run_with_all

    read, written = costs(cache_read=1, cache_write=0), costs(cache_read=0, cache_write=1)
    assert read[1] == pytest.approx(router.catalog.tokens, abs=10)  # by the second request
    assert written[1] == pytest.approx(router.catalog.tokens, abs=100)
    assert Binding(router, run.messages[:1]).selection.tokens_sent < written[0] < written[1]
    assert costs() == pytest.approx([0.1 * r + 1.25 * w for r, w in zip(read, written, strict=True)])


def test_pins_and_learning_are_tried_and_advised():
    found = bench(CATALOG, "runs.jsonl", "-k", "5")
    assert (found["runs"], found["first_uses"], found["first_use_recall"]) == (6, 12, 0.5)
    assert found["missed_tools"] == {ODD: 6}
    *caps, pinned, taught = found["trials"]
    assert [trial["max_tools"] for trial in caps] == [10, 20]
    assert (pinned["pins"], pinned["select"]["first_use_recall"], pinned["list"]["searches_a_run"]) == ([ODD], 1, 0)
    assert taught["taught"] and taught["select"]["first_use_recall"] > 0.5
    assert "toolsift learn" in found["advice"][0] and f"always_include=['{ODD}']" in found["advice"][1]


def test_a_task_is_never_tested_on_its_own_lessons():
    rows = [{"task": "a", "messages": weather(city)} for city in CITIES]
    write("runs.jsonl", [*rows, {"task": "b", "messages": conversation("Email Lan", "send_email")}])
    found = bench(CATALOG, "runs.jsonl", "-k", "2")
    assert found["trials"][-1]["taught"] and found["trials"][-1]["select"]["runs_with_no_miss"] == 1 / 7


@pytest.mark.parametrize("size", [3, 5])
def test_a_few_small_tools_are_best_all_bound(size):
    write("tools.jsonl", [{"name": name} for name in ("get_weather", ODD, "a_tool", "b_tool", "c_tool")[:size]])
    last = toolsift("bench", "tools.jsonl", "runs.jsonl", "-k", "4").stdout.splitlines()[-1]
    assert "bind everything" in last.lower()


def test_router_options_apply():
    assert bench(CATALOG, "runs.jsonl", "--quick", "--always-include", "merge_*")["first_use_recall"] == 1
    Path("overlay.yaml").write_text("hide: get_weather")
    hidden = bench(CATALOG, "runs.jsonl", "--quick", "--overlay", "overlay.yaml", "-k", "5", "--limit", "2")
    assert (hidden["first_use_recall"], hidden["list"]["steps_lost_a_run"], hidden["runs"]) == (0, 1, 2)


def test_pins_apply_to_labelled_turns_too():
    Path("turns.csv").write_text(f"query,tools\nWeather in Hue?,{ODD}\n")
    assert bench(CATALOG, "turns.csv", "--always-include", ODD)["recall"]["15"] == 1


def test_a_logs_text_stays_text_in_the_terminal_and_the_page():
    write("runs.jsonl", [conversation("Weather? <script>alert(1)</script>", "get_weather", ODD, "<b>\x1b[2J")])
    options = ("-k", "5", "--quick", "--prices", "input=3,cache-read=0.3", "--html", "r.html", "--min-recall", "0.6")
    shown = toolsift("bench", CATALOG, "runs.jsonl", *options, status=1).stdout
    assert r"1 call to 1 unknown tool: <b>\x1b[2J (1)" in shown and "price" in shown
    page = Path("r.html").read_text(encoding="utf-8")
    assert f'"lacked">{ODD}<' in page and '"first">get_weather<' in page and '"unknown">&lt;b&gt;' in page
    assert "<script" not in page and "&lt;script" in page


@pytest.mark.parametrize("source", ["option", "folder", "log"])
def test_learn_teaches_an_index_that_bench_only_reads(catalog, source):
    write("tools.jsonl", catalog)
    if source == "log":
        write("runs.jsonl", [{"messages": weather(city, "nope"), "tools": catalog} for city in CITIES])
    arguments = {"option": ["runs.jsonl", "-c", CATALOG], "folder": ["."], "log": ["runs.jsonl"]}[source]
    learned = json.loads(toolsift("learn", "tools.index", *arguments, "--json").stdout)
    assert (learned["learned"], learned["unknown_tools"]) == (6, {"nope": 6} if source == "log" else {})
    for own, given in ((catalog, []), ([], catalog)):
        assert ODD in ToolRouter(own, 5, index="tools.index").select(weather("Rome")[:3], tools=given).names
    index = ToolRouter(index="tools.index").index
    before = index.revision(), index.counts()
    assert bench(".", "--index", "tools.index", "-k", "5")["first_use_recall"] == 1
    assert (index.revision(), index.counts()) == before
    assert not any(b"Hanoi" in path.read_bytes() for path in Path().glob("tools.index*"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["bench", "runs.jsonl"], "Name a catalog"),
        (["bench", CATALOG, "runs.jsonl", "--index", "typo.index"], "typo.index does not exist"),
        (["bench", CATALOG, "runs.jsonl", "--prices", "input=0"], "as in input=3"),
        (["bench", CATALOG, "runs.jsonl", "--prices", "input=1,cached=nan"], "as in input=3"),
        (["bench", CATALOG, "runs.jsonl", "--always-include", "nope"], "'nope'"),
        (["learn", "tools.index", "runs.jsonl"], "Name a catalog"),
        (["learn", "runs.jsonl", "runs.jsonl", "-c", CATALOG], "runs.jsonl"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(arguments, message):
    before = Path("runs.jsonl").read_bytes()
    assert message in toolsift(*arguments, status=2).stderr
    assert (os.listdir(), Path("runs.jsonl").read_bytes()) == (["runs.jsonl"], before)  # noqa: PTH208
