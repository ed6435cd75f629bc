"""`--allow`, `--deny`, `--always-include` and the config's own switches."""

import pytest

from gateway_client import answer, call, error, listed, names, until
from toolsift.errors import SelectionError
from toolsift.servers.gateway.rules import Rules, ServedNames

pytestmark = pytest.mark.anyio
TOOLS = [("readwise", "delete_highlight"), ("notes", "read_note"), ("db", "delete_rows"), ("db", "drop.table")]


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        (Rules(allow=["read*"]), ["read_note"]),
        (Rules(allow=["DB__*"], deny=["db__drop.table"]), ["delete_rows"]),
        (Rules(allow=["db__drop.table", "Read_Note"]), ["read_note", "drop.table"]),
        (Rules(deny=["delete_*", "drop_table"]), ["read_note"]),
    ],
)
async def test_a_rule_may_use_any_of_a_tools_names(rules, expected):
    served = ServedNames([(f"{server}__{tool}".replace(".", "_"), server, tool) for server, tool in TOOLS])
    assert [tool for (_, tool), on in zip(TOOLS, rules.permitted(served), strict=True) if on] == expected


async def test_what_is_left_out_can_be_neither_found_nor_called(gateway, stdio, caplog):
    servers = {"shop": stdio() | {"disabledTools": ["echo"]}, "other": stdio("legacy")}
    allow = ["shop__get_*", "shop__*mail*", "shop__status", "shop__echo", "shop__redraw", "shop__wrok"]
    async with gateway(servers, allow=allow, deny=["shop__mail.send", "echo"]) as client:
        for name in ("shop__mail_send", "shop__crash", "shop__echo", "shop__redraw", "other__status"):
            assert set(await names(client, name, limit=50)) <= {"shop__get_weather", "shop__status"}
            assert "no tool named" in error(await call(client, name))
            assert "no tool named" in error(await client.call_tool(name))
        assert await answer(client, "shop__get_weather") == {"tool": "get_weather"}
        assert [prompt.name for prompt in (await client.list_prompts()).prompts] == ["shop__greet"]
        assert "other" not in f"{client.instructions} {await client.list_resources()}"
    assert "--allow names 'shop__wrok'" in caplog.text and "Did you mean 'shop__work'?" in caplog.text


async def test_a_deny_rule_or_pin_that_names_nothing_stops_the_start(gateway, stdio):
    servers = {"db": stdio(), "down": {"command": "no-such-program"}}
    deny = ["mcp__db__crash", "db", "crash,echo", "db__work", "down__anything", "maybe_on_down"]
    with pytest.raises(SelectionError) as refusal:
        async with gateway(servers, deny=deny, always_include=["db__statsu", "db__work"]):
            pass
    hints = ["mean 'db__crash'?", "mean 'db__*'?", "each pattern by itself", "mean 'db__status'?", "not permitted"]
    for line, hint in zip(str(refusal.value).splitlines(), hints, strict=True):
        assert hint in line


async def test_a_deny_rule_for_a_late_server_is_a_warning_when_it_comes_up(gateway, stdio, tmp_path, caplog):
    async def warned():
        return "Did you mean 'db__crash'?" in caplog.text

    late = stdio() | {"env": {"WAIT_FOR": str(tmp_path / "go")}}
    async with gateway({"db": late}, deny=["db__crahs", "db__echo"], startup=0.1) as client:
        (tmp_path / "go").touch()
        await until(warned)
        assert "no tool named" in error(await call(client, "db__echo"))
    assert "--deny names 'db__echo'" not in caplog.text


async def test_chosen_tools_are_listed_directly(gateway, stdio):
    async with gateway({"shop": stdio()}, always_include=["c*", "mail.send"], deny=["crash", "get_weather"]) as client:
        assert await listed(client) == ["search_tools", "call_tool", "shop__mail_send", "shop__change", "shop__confirm"]
        assert "Lan" in (await client.call_tool("shop__mail_send", {"to": "Lan"})).content[0].text
