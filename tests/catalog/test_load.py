import gzip
import json
import re
import sys

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from toolsift.catalog import files
from toolsift.catalog.load import load_catalog, load_entries
from toolsift.errors import CatalogError
from toolsift.tools.names import PORTABLE, unique_names
from toolsift.tools.spec import parse_tool

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
BARE = {"name": "get_weather", "description": "Xem thời tiết\u2028hôm nay", "parameters": SCHEMA}
HEAD = {"name": BARE["name"], "description": BARE["description"]}


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return save


def names(tools):
    return [parse_tool(tool).name for tool in tools]


@pytest.mark.parametrize(
    "document",
    [
        BARE,
        [BARE],
        [{"type": "function", "function": BARE}],
        {"model": "any", "tools": [{"type": "function", **BARE}]},
        {"functions": [BARE]},
        [{"Type": "function", "Function": {key.title(): value for key, value in BARE.items()}}],
        [{**HEAD, "input_schema": SCHEMA}],
        {"tools": [{"functionDeclarations": [BARE]}]},
        {"function_declarations": [BARE]},
        {"jsonrpc": "2.0", "id": 1, "result": {"tools": [{**HEAD, "inputSchema": SCHEMA}]}},
        *([{**HEAD, key: SCHEMA}] for key in ("params", "schema", "args_schema", "input-schema", "arguments")),
        [{**HEAD, "parameters": SCHEMA["properties"]}],
        [{**HEAD, "parameters": {"properties": SCHEMA["properties"]}}],
        [{"type": "function", "function": {**HEAD, "parameters": {}, "params": SCHEMA["properties"]}}],
        {"perTool": [{"name": "get_weather"}], "raw": {"tools": [{**HEAD, "inputSchema": SCHEMA}]}},
    ],
)
def test_every_shape_gives_the_same_tool(save, document):
    [entry] = load_entries(save("sky.json", document))
    spec, fields = entry.spec, entry.tool.get("function", entry.tool)
    assert spec == parse_tool(entry.tool) and SCHEMA in map(fields.get, ("parameters", "input_schema", "inputSchema"))
    assert (spec.name, spec.description, spec.parameters, spec.group) == (*BARE.values(), "sky")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("suffix", [".json", ".JSON", ".jsonl", ".ndjson.gz", ".yaml", ".yml.gz"])
def test_files_as_people_save_them(save, encoding, newline, suffix):
    text = "# Ours\n" + yaml.safe_dump([BARE]) if "y" in suffix else json.dumps(BARE, ensure_ascii=False)
    data = f"\n{text}\n  \n\n".replace("\n", newline).encode(encoding)
    path = save(f"sky{suffix}", gzip.compress(data) if suffix.endswith("gz") else data)
    assert load_catalog(path) == [{**BARE, "group": "sky"}]


def test_yaml_values_mean_what_was_typed(save):
    text = """
- name: set_light
  parameters: &shared
    type: object
    properties:
      on: {enum: [on, off, no, 12:30, 007, 2024-05-01, 1e3, 2, true, null]}
- name: set_fan
  parameters: {<<: *shared, type: object}
---
name: set_heater
"""
    light, fan, heater = load_catalog(save("home.yaml", text))
    expected = ["on", "off", "no", "12:30", "007", "2024-05-01", 1000.0, 2, True, None]
    assert light["parameters"]["properties"] == {"on": {"enum": expected}}
    assert fan["parameters"] == light["parameters"]
    assert heater["name"] == "set_heater"


def test_a_renamed_tool_keeps_its_parameters_and_its_authors_name(save):
    [entry] = load_entries(save("t.json", {"title": "Get Weather", **SCHEMA}))
    assert entry.spec == parse_tool(entry.tool)
    assert (entry.spec.name, entry.spec.own_name) == ("Get_Weather", "Get Weather")
    assert entry.spec.parameters == {"title": "Get Weather", **SCHEMA}


def test_the_files_own_groups_win(save):
    namespace = {"type": "namespace", "name": "crm", "tools": [{"name": "b"}, {"name": "c", "group": "own"}]}
    tools = load_catalog(save("all.json", [{"name": "a"}, namespace]))
    assert [tool["group"] for tool in tools] == ["all", "crm", "own"]


def test_a_providers_own_tools_pass_through(save):
    own = [{"type": "web_search_20250305", "name": "web_search"}, {"google_search": {}}, {"type": "mcp"}] * 2
    assert load_catalog(save("t.json", own)) == own


def test_two_sources_may_share_a_name(save):
    save("github/tools.json", [{"type": "function", "function": {"name": "search"}}, {"name": "fork"}])
    save("slack/tools.json", [{"name": "search"}])
    tools = load_catalog(".")
    assert names(tools) == ["github_tools__search", "fork", "slack_tools__search"]
    assert [tool.get("original_name") for tool in tools] == ["search", None, "search"]


def test_names_become_portable(save):
    written = ["uber.ride", "tìm chuyến bay", "Đặt vé", "3d_print", "查询", "a.b", "a_b"]
    loaded = names(load_catalog(save("t.json", [{"name": name} for name in written])))
    assert loaded[:5] == ["uber_ride", "tim_chuyen_bay", "Dat_ve", "_3d_print", "ChaXun"]
    assert re.fullmatch(r"a_b_\w{8}", loaded[5])
    assert loaded[6] == "a_b"


@settings(derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(st.sampled_from(["a", "a.", "b"]), st.text("ab._đ", max_size=4) | st.text(max_size=80)),
        unique=True,
    )
)
def test_names_are_unique_portable_and_independent_of_order(pairs):
    found = unique_names(pairs, reserved=["a"])
    assert len({"a", *found}) == len(pairs) + 1
    assert all(PORTABLE.fullmatch(name) for name in found)
    assert unique_names(pairs[::-1], reserved=["a"]) == found[::-1]


def test_a_folder_is_read_whole_and_each_file_once(save, caplog, tmp_path):
    save("all/a.json", [{"name": "first"}])
    save("all/more/b.yaml", "- name: second")
    save("all/notes.md", "Not a catalog")
    save("all/.cache/c.json", "{")
    save("all/mcp.json", {"mcpServers": {"x": {"command": sys.executable, "args": ["-c", "open('ran','w')"]}}})
    assert names(load_catalog("all", tmp_path / "all/a.json")) == ["first", "second"]
    assert "mcp.json is an MCP config" in caplog.text
    with pytest.raises(CatalogError, match="--mcp-config"):
        load_catalog("all/mcp.json")
    assert not (tmp_path / "ran").exists()


def test_a_module_gives_its_own_objects(save):
    save("my_kit.py", "def fork(repo: str): ...\nTOOLS = [fork]\nBY_NAME = {'fork': fork}\nBAD = [fork, 3]")
    save("sub/my_other_kit.py", "def push(): ...")
    tools = load_catalog("my_kit:TOOLS", "sub/my_other_kit.py:push", save("git.json", [{"name": "fork"}]))
    assert names(tools) == ["fork", "push", "git__fork"]
    assert load_catalog("my_kit:BY_NAME") == [tools[0]] == sys.modules["my_kit"].TOOLS
    with pytest.raises(CatalogError, match=r"my_kit:BAD\[1\]"):
        load_catalog("my_kit:BAD")
    with pytest.raises(CatalogError, match=r"my_kit:TOOLS\[0\] and my_kit:fork\[0\]"):
        load_catalog("my_kit:TOOLS", "my_kit:fork")
    with pytest.raises(CatalogError, match="Cannot import my_kit:NOPE"):
        load_catalog("my_kit:NOPE")


LAUGHS = "a0: &a0 [lol]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
DEEP_SCHEMA = '{"name": "a", "parameters": ' + '{"properties": {"x": ' * 200 + "{}" + "}}" * 200 + "}"
BROKEN = [
    ("t.json", '[\n{"name": "a"},\n{"name" "b"}]', r"t.json:3:9: not valid JSON"),
    ("t.jsonl", '{"name": "a"}\n\n{"name": ', r"t.jsonl:3:\d+: not valid JSON lines"),
    ("t.jsonl", '{"name": "a"}\n{"description": "b"}\n7', r"(?s)t.jsonl:2: .*name.*t.jsonl:3: "),
    ("t.json", {"tools": [{"name": "a"}, {"name": "b", "parameters": 3}]}, r"t.json, tools\[1\]: "),
    ("t.json", [{"name": "a"}, {"name": "a"}], r"'a': t.json, \[0\] and t.json, \[1\]"),
    ("t.json", [None], r"t.json, \[0\]: expected a tool"),
    ("t.json", {"version": 3}, r'no tools.*"tools"'),
    ("t.json", {"get_weather": {"description": "a"}}, "no tools"),
    ("t.json", [{"type": "fuction", "function": BARE}], r"\[0\]: .*'fuction'"),
    ("t.json", [{"get_weather": {"description": "a"}}], r"\[0\]: .*'get_weather'"),
    ("t.json", [{**HEAD, "required_parameters": [{"name": "city"}]}], r"\[0\]: .*required_parameters: "),
    ("t.json", [{**HEAD, "takes": SCHEMA}], r"\[0\]: .*takes: "),
    ("t.json", [{**HEAD, "args": ["city"]}], r"\[0\]: .*args: "),
    ("t.json", [{**HEAD, "parameters": {"city": "string"}}], r"parameters\.city: "),
    ("t.json", [{**HEAD, "parameters": {"type": "object", "props": SCHEMA["properties"]}}], r"parameters\.props: "),
    ("t.json", {"openapi": "3.1.0", "webhooks": {}}, "t.json: this OpenAPI description has no operations"),
    ("t.csv", "name,description\na,b", r"not read from \.csv files. Write them as JSON"),
    ("t.xlsx", b"PK\x03\x04\xff", r"not read from \.xlsx files"),
    ("t.py", "TOOLS = []", "as in t.py:TOOLS"),
    ("t.json", " \n", "t.json is empty"),
    ("t.json", '[\n{"name": "café"}]'.encode("cp1252"), "t.json:2: this is not UTF-8"),
    ("t.json.gz", gzip.compress(b"[]" * 99)[:-9], "Cannot read t.json.gz"),
    ("t.json", "[" * 100_000 + "]" * 100_000, "depth"),
    ("t.json", DEEP_SCHEMA, "t.json: .*(deep|nest)"),
    ("t.yaml", "- name: a\n  description: b\n  name: c", "t.yaml:3:3: .*'name' is given twice"),
    ("t.yaml", "- name: a\n\tdescription: b", "t.yaml:2"),
    ("t.yaml", "- !!python/name:os.getcwd", "t.yaml:1"),
    ("t.yaml", "[" * 300 + "]" * 300, "limit of 200 levels"),
    ("t.yaml", "[" * 100_000, "nest"),
    ("t.yaml", "&a [*a]", "contains itself"),
    ("t.yaml", LAUGHS, "aliases expand past the limit"),
]


@pytest.mark.parametrize(("name", "content", "message"), BROKEN, ids=[message for *_, message in BROKEN])
def test_a_broken_file_names_the_place(save, name, content, message):
    with pytest.raises(CatalogError, match=message):
        load_catalog(save(name, content))


@pytest.mark.parametrize("source", ["missing.json", "", ".", "x" * 5000, "https://example.invalid/t.json"])
def test_a_source_that_is_not_there(source):
    with pytest.raises(CatalogError, match=r"Cannot read|empty|holds no|not fetched"):
        load_catalog(source)


def test_the_size_limit_counts_unpacked_bytes(save, tmp_path):
    save("big.json.gz", gzip.compress(b" " * 2**21))
    with pytest.raises(CatalogError, match="over the limit of 1 MB"):
        files.read_text(tmp_path / "big.json.gz", 2**20)
    with (tmp_path / "big.json").open("wb") as file:
        file.truncate(files.MAX_BYTES + 1)
    with pytest.raises(CatalogError, match="over the limit of 512 MB"):
        load_catalog("big.json")
