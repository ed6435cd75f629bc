"""The commands of docs/adopt.md, in order, against the loopback provider."""

import re
import shlex
import subprocess
import sys
from contextlib import contextmanager

import openai
from click.testing import CliRunner

from pages import ROOT, blocks
from providers import Provider, call
from toolsift.cli import main

ODD = "merge_pull_request"  # this agent calls it after the weather, which no description foretells


@contextmanager
def proxy(command, provider):
    arguments = [provider.url if word.startswith("https://") else word for word in command]
    assert provider.url in arguments
    serve = [sys.executable, "-m", "toolsift", *arguments, "--port", "0"]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(found[1] for line in process.stderr if (found := re.search(r"Listening on (\S+)", line)))
            with openai.OpenAI(base_url=f"{url}/v1", api_key="key", max_retries=0) as client:
                yield client
        finally:
            process.terminate()


def run_agent(client, provider, tools, city):
    """Returns the names that each request offered the model."""
    provider.reset()
    provider.script(call("get_weather", city=city), call(ODD), "Done.")
    messages = [{"role": "user", "content": f"What's the weather in {city}?"}]
    while (
        reply := client.chat.completions.create(model="m", messages=messages, tools=tools).choices[0].message
    ).tool_calls:
        messages += [reply, {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": "ok"}]
    return [request.names for request in provider.requests]


def toolsift(command):
    result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_shadow_bench_learn_and_switch_on(catalog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shadow, bench, learn, switch_on, why = (shlex.split(b.content)[1:] for b in blocks(ROOT / "docs/adopt.md", "sh"))
    functions = [{key: tool[key] for key in ("name", "description", "parameters")} for tool in catalog]
    tools = [{"type": "function", "function": function} for function in functions]
    with Provider() as provider:
        with proxy(shadow, provider) as client:
            for city in ("Hanoi", "Hue", "Paris", "Lima", "Oslo", "Cairo"):
                assert [len(names) for names in run_agent(client, provider, tools, city)] == [len(tools)] * 3

        report = toolsift(bench)
        assert all(part in report for part in ("6 runs", f"{ODD} (6)", "Run `toolsift learn`"))
        assert f'"lacked">{ODD}' in (tmp_path / "report.html").read_text(encoding="utf-8")
        assert "6 of 6 runs" in toolsift(learn)

        with proxy(switch_on, provider) as client:
            first, second, _ = run_agent(client, provider, tools, "Rome")
        assert "get_weather" in first and ODD in second and len(second) <= 15
    assert toolsift(why).startswith(f"{ODD} is")
