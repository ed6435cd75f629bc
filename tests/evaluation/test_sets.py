import csv
import gzip
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolsift.errors import ToolsiftError
from toolsift.evaluation import LabelError, load_sets
from toolsift.evaluation.turns import read_turns

TOOLS = [
    {"name": "get_weather", "description": "Get the weather."},
    {"name": "mail_send", "original_name": "mail.send", "description": "Send an e-mail."},
]
EXPECTED = [("Trời mưa không, em?", ("get_weather",)), ("both", ("get_weather", "mail_send")), ("hi", ())]
CLEAN = 'query,tools\n"Trời mưa không, em?",get_weather\nboth,get_weather;mail_send\nhi,\n'
TURN = '{"query": "rain?", "tools": ["get_weather"]}\n'


def read(folder, name, text, tools=TOOLS):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_turns(folder / name, tools)


def labelled(turns):
    return [(turn.messages[-1]["content"], turn.tools) for turn in turns]


def write_set(folder, turns=TURN, tools=({"name": "get_weather", "description": "Get the weather."},)):
    folder.mkdir(parents=True)
    (folder / "tools.jsonl").write_text("".join(json.dumps(tool) + "\n" for tool in tools))
    (folder / "queries.jsonl").write_text(turns)
    return folder


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "Routing tests, March\n,\n" + CLEAN + ",\n\n",
        CLEAN.replace("hi,", "query,tools\nhi,"),
        CLEAN.replace("query,tools", " Request , Expected Tools ,"),
        CLEAN.replace("get_weather;mail_send", '"GET_WEATHER, mail.send"'),
        CLEAN.replace("get_weather;mail_send", '"get_weather\nmail_send\nget_weather"'),
        CLEAN.replace("get_weather;mail_send", "\"['get_weather', 'mail_send']\""),
        'sep=;\nQuery;Tools\nTrời mưa không, em?;get_weather\nboth;"get_weather;mail_send"\nhi;\n',
        "tools\tquery\nget_weather\tTrời mưa không, em?\nget_weather mail_send\tboth\n\thi\n",
        'query,tool,tool\n"Trời mưa không, em?",get_weather,\nboth,get_weather,mail_send\nhi,,\n',
        'query,Tool 1,Tool 2\n"Trời mưa không, em?",,get_weather\nboth,get_weather,mail_send\nhi,,\n',
    ],
)
def test_csv_as_spreadsheets_save_it(tmp_path, text):
    assert labelled(read(tmp_path, "turns.csv", text)) == EXPECTED


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.text('aạ ,;|\t"\n', min_size=1).filter(str.strip), min_size=1), st.sampled_from(",;\t|"))
def test_any_text_survives_csv(tmp_path_factory, queries, separator):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = [("query", "tools"), *((query, "get_weather") for query in queries)]
        csv.writer(file, delimiter=separator).writerows(rows)
    assert labelled(read_turns(path, TOOLS)) == [(query.strip(), ("get_weather",)) for query in queries]


def test_json_lines_with_every_field(tmp_path):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "a\u2028b"}]
    row = {"id": 7, "messages": messages, "tools": "mail.send", "lang": "VI", "kind": "single", "other": 1}
    row["alternatives"] = {"mail.send": ["get_weather"]}
    text = "\ufeff\r\n" + json.dumps(row, ensure_ascii=False) + "\r\n"
    [turn] = read(tmp_path, "turns.jsonl.gz", gzip.compress(text.encode()))
    assert (turn.messages, turn.lang, turn.kind) == (messages, "vi", "single")
    assert turn.serving(*turn.tools) == {"mail_send", "get_weather"}
    assert turn.source.endswith("turns.jsonl.gz:2")


def test_a_column_beside_the_labels_may_hold_tools_of_its_own(tmp_path):
    text = "query,tools,predicted,lang\nrain?,get_weather,mail_send,en_US\nsun?,get_weather,get_weather,Tiếng Việt\n"
    assert [turn.tools for turn in read(tmp_path, "turns.csv", text)] == [("get_weather",)] * 2


def test_a_json_list(tmp_path):
    [turn] = read(tmp_path, "turns.json", f"[{TURN}]")
    assert (turn.tools, turn.source) == (("get_weather",), f"{tmp_path / 'turns.json'}[0]")


def test_csv_holds_a_conversation_as_json(tmp_path):
    text = 'messages,tools\n"[{""role"": ""user"", ""content"": ""rain?""}]",get_weather\n'
    assert labelled(read(tmp_path, "turns.csv", text)) == [("rain?", ("get_weather",))]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", 'Title\nquery,tools\n"a\nb",get_weather\nc,get_wether\n', "t.csv:5: the catalog has no"),
        ("t.csv", "query,tools\nc,get_wether\n", "Did you mean 'get_weather'?"),
        ("t.csv", "query,tools\nrain, or sun?,get_weather\n", "t.csv:2: more cells than columns"),
        ("t.csv", 'query,tools\nok,\n"rain,get_weather\nhi,\n', "t.csv:3: broken CSV"),
        ("t.csv", "query,tools\n,get_weather\n", "t.csv:2: needs a 'query'"),
        ("t.csv", "query,tools\nrain?,;\n", "t.csv:2: the catalog has no tool named ';'"),
        ("t.csv", "query,tools\nA note below the table\n", "t.csv:2: no 'tools' cell"),
        ("t.csv", "query,tools\n", "t.csv holds no turns"),
        ("t.csv", "rain?,get_weather\n", "t.csv:1: expected a header row"),
        ("t.csv", "text,prompt,tools\na,b,\n", "t.csv:1: more than one 'query' column"),
        ("t.csv", "query,tools\ncafé,\n".encode("cp1252"), "t.csv:2: this is not UTF-8"),
        ("t.csv", "query;tools;lang\nboth;get_weather; mail_send\n", "t.csv:2: 'mail_send' is in the 'lang' column"),
        ("t.csv", "query;tools;lang\nboth;get_weather; mail_snd\n", "t.csv:2: 'mail_snd' is in the 'lang' column"),
        ("t.csv", "query,tools,note\nhi,,ok\nboth,get_weather,mail.send\n", "t.csv:3: 'mail.send' is in the 'note'"),
        ("t.xlsx", b"PK\x03\x04\xff", "t.xlsx is a workbook. Save its sheet as CSV"),
        ("t.jsonl", "", "t.jsonl holds no turns"),
        ("t.jsonl", TURN + '{"query": "cut', "t.jsonl:2:"),
        ("t.jsonl", "1", "t.jsonl:1: expected an object"),
        pytest.param("t.jsonl", "[" * 100_000, "t.jsonl:1:", id="deep"),
        ("t.jsonl", '{"query": "rain?"}', "t.jsonl:1: 'tools': Field required"),
        ("t.jsonl", '{"messages": [{"role": "assistant"}], "tools": []}', "t.jsonl:1: needs a 'query'"),
        ("t.jsonl", '{"query": "a", "tools": [], "alternatives": {"x": []}}', "no tool named 'x'"),
        ("t.jsonl.gz", TURN, "Cannot read"),
    ],
)
def test_bad_turns_name_the_file_line_and_cause(tmp_path, name, text, message):
    with pytest.raises(LabelError, match=re.escape(message)):
        read(tmp_path, name, text)


def test_a_label_that_fits_two_tools_is_refused(tmp_path):
    tools = [{"name": f"{server}_search", "original_name": "search"} for server in ("web", "mail")]
    with pytest.raises(LabelError, match="could be any of mail_search, web_search"):
        read(tmp_path, "t.csv", "query,tools\nfind it,search\n", tools)


def test_a_set_a_folder_of_sets_and_a_catalog_with_turns(tmp_path):
    folder = write_set(tmp_path / "suite" / "b")
    write_set(tmp_path / "suite" / "a", TURN.replace("get_", "get."), [{"name": "get.weather"}])
    (tmp_path / "suite" / "notes").mkdir()
    assert [each.name for each in load_sets(folder)] == ["b"]
    assert [each.turns[0].tools for each in load_sets(folder.parent)] == [("get.weather",), ("get_weather",)]
    [from_files] = load_sets(folder / "tools.jsonl", folder / "queries.jsonl")
    assert labelled(from_files.turns) == [("rain?", ("get_weather",))]


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["nowhere"], "nowhere does not exist"),
        (["empty"], "empty holds no set"),
        (["good/tools.jsonl"], "give a catalog, then a file of labelled turns"),
        (["good/queries.jsonl", "good/tools.jsonl"], "The catalog comes first"),
        (["half"], "half has no queries.jsonl"),
        (["twins"], "tools.jsonl:2: a second tool named 'a'"),
        (["bare"], "tools.jsonl holds no tools"),
    ],
)
def test_bad_paths(tmp_path, paths, message):
    (tmp_path / "empty").mkdir()
    write_set(tmp_path / "good")
    (write_set(tmp_path / "half") / "queries.jsonl").unlink()
    write_set(tmp_path / "twins", tools=[{"name": "a"}] * 2)
    write_set(tmp_path / "bare", tools=[])
    with pytest.raises(ToolsiftError, match=re.escape(message)):
        load_sets(*(tmp_path / path for path in paths))


def test_a_sample_is_spread_out_and_repeatable():
    [whole] = load_sets()
    assert whole.sample(20) == whole.sample(20)
    assert len(whole.sample(20).turns) == 20
    assert {turn.lang for turn in whole.sample(20).turns} == {"en", "vi"}
    assert whole.sample(10_000) == whole
