import json
from pathlib import Path

import pytest

from toolsift.catalog.mcp.secrets import Secrets
from toolsift.catalog.mcp_servers import read_config
from toolsift.errors import CatalogError

RUN = {"command": "run"}
TOOLS = ["read_rows", "delete_rows", "drop.table"]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    monkeypatch.setattr(Path, "home", lambda: tmp_path / "home")
    monkeypatch.chdir(tmp_path / "home")


@pytest.fixture
def save(tmp_path):
    def save(name, document):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(json.dumps(document))
        return tmp_path / name

    return save


def names(path, **options):
    return [server.name for server in read_config(path, **options)]


@pytest.mark.parametrize(
    ("entry", "beside"),
    [
        ({"disabled": True}, {}),
        ({"Disabled": True, "disabled": False}, {}),
        ({"disabled": "true"}, {}),
        ({"enabled": False, "command": None}, {}),
        ({"isActive": False}, {}),
        ({}, {"mcp": {"excluded": ["db"]}}),
        ({}, {"mcp": {"allowed": ["on"]}}),
        ({}, {"excludeMCPServers": ["db"]}),
        ({}, {"disabledMcpServers": ["db"]}),
        ({}, {"disabledMcpjsonServers": ["db"]}),
        ({}, {"allowedMcpServers": [{"serverName": "on"}]}),
        ({"args": ["db"]}, {"deniedMcpServers": [{"serverCommand": ["run", "db"]}]}),
    ],
    ids=str,
)
def test_every_way_to_switch_a_server_off(save, entry, beside):
    servers = {"db": RUN | entry, "on": RUN | {"enabled": True, "disabled": False}}
    assert names(save("mcp.json", {"mcpServers": servers} | beside)) == ["on"]


@pytest.mark.parametrize(
    ("entry", "beside", "kept"),
    [
        *(({key: TOOLS[1:]}, {}, 1) for key in ("disabledTools", "excludeTools", "disabled_tools", "DisabledTools")),
        *(({key: ["read_rows"]}, {}, 1) for key in ("includeTools", "enabled_tools", "allowedTools", "tools")),
        ({"includeTools": ["*_rows"], "excludeTools": ["delete_rows(all)"]}, {}, 1),
        ({"disabledTools": "db_delete_rows, db__drop.table"}, {}, 1),
        ({"tools": {"include": TOOLS[:2], "exclude": ["delete_*"]}}, {}, 1),
        ({"tools": {"delete_rows": False, "drop.table": {"enabled": False}}}, {}, 1),
        ({"includeTools": []}, {}, 0),
        ({"includeTools": ["db*"]}, {}, 0),
        ({"tools": ["*"], "disabledTools": [], "alwaysAllow": ["read_rows"], "autoApprove": []}, {}, 3),
        ({}, {"excludeTools": ["drop.table"], "tools": {"exclude": ["mcp_db_delete_rows"]}}, 1),
        ({}, {"permissions": {"deny": ["mcp__db__delete_rows", "mcp__db__drop_table", "read_*"]}}, 1),
        ({}, {"permissions": {"deny": ["mcp__db"]}}, 0),
        ({}, {"permissions": {"deny": ["mcp__other", "mcp__other__*"]}}, 3),
    ],
    ids=str,
)
def test_every_way_to_switch_a_tool_off(save, entry, beside, kept):
    [server] = read_config(save("mcp.json", {"mcpServers": {"db": RUN | entry}} | beside))
    assert [tool for tool in TOOLS if server.tool_filter.keeps("db", tool)] == TOOLS[:kept]


def test_claude_codes_switches_lie_in_other_files(save, tmp_path):
    save("app/.claude/settings.local.json", {"disabledMcpjsonServers": ["a"]})
    save("home/.claude/settings.json", {"permissions": {"deny": ["mcp__c__wipe"]}})
    save("home/.claude.json", {"projects": {str(tmp_path / "app"): {"disabledMcpServers": ["b"]}}})
    [server] = read_config(save("app/.mcp.json", {"mcpServers": dict.fromkeys("abc", RUN)}))
    assert server.name == "c" and not server.tool_filter.keeps("c", "wipe")
    assert server.process().cwd == tmp_path / "app"


def test_claude_codes_projects(save, tmp_path, monkeypatch, caplog):
    projects = {
        str(tmp_path / "app"): {"mcpServers": {"db": RUN}, "disabledMcpServers": ["mail"], "history": "x" * 2**21},
        str(tmp_path / "site"): {"mcpServers": {"cms": RUN}},
    }
    path = save("home/.claude.json", {"mcpServers": {"mail": RUN, "web": RUN}, "projects": projects})
    assert names(path) == ["mail", "web"] and "site" in caplog.text
    with pytest.raises(CatalogError, match="run in that folder"):
        read_config(save("other.json", {"projects": {name: {"mcpServers": {"a": RUN}} for name in projects}}))
    (tmp_path / "app/src").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "app/src")
    assert {server.name: server.process().cwd for server in read_config(path)} == dict.fromkeys(
        ["web", "db"], tmp_path / "app"
    )


def test_a_dot_in_the_users_own_list_is_not_the_configs_folder(save, tmp_path):
    for name in ("home/servers.json", "home/.cursor/mcp.json"):
        [server] = read_config(save(name, {"mcpServers": {"files": RUN | {"args": [".", "~/notes"]}}}))
        assert (server.process().cwd, server.process().args) == (None, [".", f"{tmp_path}/home/notes"])


def test_an_input_takes_its_default_unless_the_environment_has_it(save, monkeypatch):
    inputs = [{"id": "db-url", "type": "promptString", "default": "local"}]
    config = {"inputs": inputs, "servers": {"db": RUN | {"args": ["${input:db-url}"]}}}
    [server] = read_config(save("app.code-workspace", {"settings": {"mcp": config}}))
    assert server.process().args == ["local"]
    monkeypatch.setenv("DB_URL", "two words")
    assert server.process().args == ["two words"]


def test_a_broken_entry_can_cost_only_itself(save, caplog):
    path = save("mcp.json", {"mcpServers": {"//": "a comment", "db": RUN}})
    assert names(path, skip_broken=True) == ["db"] and "'//'" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "secret"),
    [
        (["--api-key", "sesame"], "sesame"),
        (["--password=sesame"], "sesame"),
        (["-k", "sk-4f9A1"], "sk-4f9A1"),
        (["postgres://app:p%40ss@db/shop"], "p@ss"),
        (["https://a.example/s/Zm9vYmFy9/mcp?k=open"], "Zm9vYmFy9"),
        (["--header", "Authorization: Bearer abc123def"], "abc123def"),
        (['{"token": "ntn_12345"}'], "ntn_12345"),
    ],
)
def test_a_secret_is_hidden_wherever_it_stands(arguments, secret, tmp_path):
    harmless = ["-y", "@scope/server@1.2", "stdio", str(tmp_path)]
    secrets = Secrets()
    secrets.add_arguments([*harmless, *arguments])
    assert secrets.hide(f"{harmless} {secret}.") == f"{harmless} <hidden>."


def test_a_vs_code_config(tmp_path, monkeypatch):
    monkeypatch.setenv("API_KEY", "${not-expanded-again}")
    (tmp_path / ".env").write_text("FROM_FILE=1\r\nKEY=overridden", encoding="utf-8-sig")
    (tmp_path / ".vscode").mkdir()
    text = """{
      // Editors allow comments.
      "inputs": [{"id": "api-key", "type": "promptString"}],
      "servers": {"notes": {
        "type": "stdio", "command": "${workspaceFolder}/run", "envFile": "${workspaceFolder}/.env",
        "env": {"KEY": "${input:api-key}", "MODE": "${TOOLSIFT_UNSET:-fast}", "PORT": 80, "DEBUG": true,},
      }},
    }"""
    (tmp_path / ".vscode/mcp.json").write_text(text, encoding="utf-8-sig")
    [server] = read_config(tmp_path / ".vscode/mcp.json")
    assert server.expand(server.command) == f"{tmp_path}/run"
    assert server.environment() == {
        "FROM_FILE": "1",
        "KEY": "${not-expanded-again}",
        "MODE": "fast",
        "PORT": "80",
        "DEBUG": "true",
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"mcpServers": {"a": {}}}', "server 'a': give either a command or a url"),
        ('{"mcpServers": {"a": {"command": "x", "args": "y"}}}', "server 'a': args: "),
        ('{"mcpServers": {"a": "x"}}', "server 'a': it must be an object"),
        ('{"mcpServers": {"a": {"command": "x", "disabled": "maybe"}}}', "disabled must be true or false"),
        ('{"mcpServers": {"a": {"command": "x", "excludeTools": {"b": 1}}}}', "excludeTools must be a list"),
        ('{"servers": {"a": {"command": "x", "sandboxEnabled": true}}}', "asks for a sandbox"),
        ('{"mcpServers": {"a": {}, "a": {}}}', "Duplicate key"),
        ('{"tools": []}', "not an MCP config"),
        ('{\n"mcpServers" {}}', "line 2"),
        ("[" * 5000, "not valid JSON"),
    ],
    ids=range(10),
)
def test_a_broken_config(tmp_path, text, message):
    (tmp_path / "mcp.json").write_text(text)
    with pytest.raises(CatalogError, match=message):
        read_config(tmp_path / "mcp.json")
