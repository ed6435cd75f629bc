"""The scripts in benchmarks/, with the one peer that the dev extra installs."""

import importlib
import json
import zipfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
from click.testing import CliRunner

from toolsift.evaluation import evaluate, load_sets


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    return lambda name: importlib.import_module(f"benchmarks.{name}")


@pytest.mark.filterwarnings("ignore:.*is in beta")
def test_a_second_run_reads_a_peers_rankings_from_disk(script, tmp_path):
    lineup = script("peers.lineup")
    [peer] = [peer for peer in lineup.PEERS if peer.name == "LangChain BM25"]
    sets = [each.sample(20) for each in load_sets()]
    first = evaluate(sets, partial(lineup.PeerRetriever, peer, cache=tmp_path))
    unbuildable = replace(peer, build=lambda tools: pytest.fail("indexed again"))
    second = evaluate(sets, partial(lineup.PeerRetriever, unbuildable, cache=tmp_path))
    assert first.scores == second.scores
    assert 0 < first.recall < 1


def test_the_page_says_where_a_peer_wins(script):
    results, figures = script("peers.results"), script("peers.figures")
    suite = results.Results.load().suite
    suite.retrievers["ratel BM25"].sets["toole"]["@15"] = 100.0
    ours = suite.retrievers["toolsift"].sets["toole"]["@15"]
    assert f"| toole | 15 | {ours:.1f} | 100.0 | ratel BM25 |" in figures.suite_tables(suite)


def test_bfcl_data_becomes_sets(script, tmp_path):
    bfcl = script("bfcl")
    schema = {"type": "dict", "properties": {"x": {"type": "float"}, "type": {"type": "any"}}}
    tool = {"name": "halve", "description": "Halve a number.", "parameters": schema}
    asked = [{"role": "user", "content": "Half of 3?"}]
    files = {f"multi_turn_func_doc/{api}.json": [] for api in bfcl.APIS}
    files["multi_turn_func_doc/math_api.json"] = [tool]
    files["BFCL_v4_multi_turn_base.json"] = [{"id": "m", "question": [asked] * 3}]
    files["possible_answer/BFCL_v4_multi_turn_base.json"] = [{"ground_truth": [["halve(3)"], [], ["halve()"]]}]
    for category in bfcl.LIVE:
        files[f"BFCL_v4_{category}.json"] = [{"id": category, "question": [asked], "function": [tool]}]
        files[f"possible_answer/BFCL_v4_{category}.json"] = [{"ground_truth": [{"halve": {}}] * 2}]
    with zipfile.ZipFile(tmp_path / "bfcl.whl", "w") as wheel:
        for name, rows in files.items():
            wheel.writestr(f"bfcl_eval/data/{name}", "\n".join(map(json.dumps, rows)))

    assert CliRunner().invoke(bfcl.main, [str(tmp_path / "bfcl.whl"), str(tmp_path / "sets")]).exit_code == 0
    live, multiturn = load_sets(tmp_path / "sets")
    assert live.tools[0]["parameters"] == {"type": "object", "properties": {"x": {"type": "number"}, "type": {}}}
    assert [turn.tools for turn in live.turns] == [("halve",)] * 4
    assert [len(turn.messages) for turn in multiturn.turns] == [1, 7]
    assert multiturn.turns[1].messages[1]["tool_calls"][0]["function"]["arguments"] == '{"x": 3}'
