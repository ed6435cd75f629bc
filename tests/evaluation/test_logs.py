"""Every format of log gives the same runs."""

import gzip
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.load import dumpd
from langchain_core.messages import convert_to_messages, messages_to_dict

from toolsift.errors import ToolsiftError
from toolsift.evaluation import LogError, load_runs
from toolsift.evaluation.logs import values
from toolsift.evaluation.logs.sets import holds_runs
from toolsift.integrations.record import Recorder
from toolsift.tools.spec import parse_tool

SCHEMA = {"type": "object", "properties": {}}
TOOLS = [{"name": name, "description": name, "parameters": SCHEMA} for name in ("get_weather", "send_email")]


def reply(*names, text="", tag=""):
    calls = [{"id": f"{n}{tag}", "type": "function", "function": {"name": n, "arguments": "{}"}} for n in names]
    return {"role": "assistant", "content": text, **({"tool_calls": calls} if calls else {})}


def result(name, text, tag=""):
    return {"role": "tool", "tool_call_id": f"{name}{tag}", "content": text}


def chat(tag=""):
    return [
        {"role": "user", "content": "Trời Huế thế nào? Tell Lan."},
        reply("get_weather", text="Looking.", tag=tag),
        result("get_weather", "Rain", tag),
        reply("send_email", tag=tag),
        result("send_email", "Sent", tag),
        reply(text="Done."),
    ]


def outline(messages):
    return [(m["role"], m["content"], *(c["function"]["name"] for c in m.get("tool_calls", ()))) for m in messages]


def calls(message):
    return [(call["id"], call["function"]["name"]) for call in message.get("tool_calls", ())]


def anthropic(messages):
    for m in messages:
        if m["role"] == "tool":
            yield {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "x", "content": m["content"]}]}
        else:
            uses = [{"type": "tool_use", "id": id_, "name": name, "input": {}} for id_, name in calls(m)]
            yield {"role": m["role"], "content": [{"type": "text", "text": m["content"]}, *uses]}


def responses(messages):
    for m in messages:
        if m["role"] == "tool":
            yield {"type": "function_call_output", "call_id": m["tool_call_id"], "output": m["content"]}
        elif m["content"]:
            yield {"role": m["role"], "content": m["content"]}
        yield from ({"type": "function_call", "call_id": i, "name": name, "arguments": "{}"} for i, name in calls(m))


def genai(messages):
    for m in messages:
        parts = [{"type": "text", "content": m["content"]}]
        if m["role"] == "tool":
            parts = [{"type": "tool_call_response", "id": m["tool_call_id"], "response": m["content"]}]
        yield {"role": m["role"], "parts": parts + [{"type": "tool_call", "id": i, "name": n} for i, n in calls(m)]}


def otlp(attributes):
    pairs = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    return {"resourceSpans": [{"scopeSpans": [{"spans": [{"traceId": "ab", "attributes": pairs}]}]}]}


def span(sent, answer):
    both = {"gen_ai.input.messages": sent, "gen_ai.output.messages": [answer]}
    return otlp({key: json.dumps(list(genai(messages))) for key, messages in both.items()})


def numbered(prefix, messages):
    for at, m in enumerate(messages):
        yield from ((f"{prefix}.{at}.{key}", m[key]) for key in ("role", "content"))
        yield from ((f"{prefix}.{at}.tool_calls.{n}.name", name) for n, (_, name) in enumerate(calls(m)))


def transcript(messages, **extra):
    yield {"type": "summary", "summary": "Weather"}
    for at, message in enumerate(anthropic(messages)):
        for n, block in enumerate(message["content"]):
            part = {"id": f"msg{at}", "role": message["role"], "content": [block]}
            yield {"type": message["role"], "sessionId": "s", "uuid": f"{at}.{n}", "message": part, **extra}


def chained(messages):
    for at in (0, 2, 4):
        request = {"model": "m", "input": list(responses(messages[at : at + 1])), "previous_response_id": f"r{at - 2}"}
        yield {"request": request, "response": {"id": f"r{at}", "output": list(responses(messages[at + 1 : at + 2]))}}


ENDS = (1, 3, 5, 5, 6)  # one request is retried
FORMATS = {
    "messages": lambda ms: [{"messages": ms}],
    "a list a line": lambda ms: [ms],
    "a message a line": lambda ms: ms,
    "chat bodies": lambda ms: [{"model": "m", "messages": ms[:end]} for end in ENDS],
    "bodies out of order": lambda ms: [{"model": "m", "messages": ms[:end]} for end in reversed(ENDS)],
    "bodies as text": lambda ms: [{"body": json.dumps({"model": "m", "messages": ms[:end]})} for end in ENDS],
    "with responses": lambda ms: [
        {"request": {"model": "m", "messages": ms[:end]}, "response": {"choices": [{"message": ms[end]}]}}
        for end in (1, 3, 5)
    ],
    "anthropic": lambda ms: [{"model": "m", "messages": list(anthropic(ms[:end]))} for end in ENDS],
    "responses": lambda ms: [{"model": "m", "input": list(responses(ms[:end]))} for end in ENDS],
    "previous_response_id": chained,
    "messages_to_dict": lambda ms: [messages_to_dict(convert_to_messages(ms))],
    "dumpd": lambda ms: [dumpd({"messages": convert_to_messages(ms)})],
    "model_dump": lambda ms: [{"messages": [message.model_dump() for message in convert_to_messages(ms)]}],
    "spans": lambda ms: [span(ms[:end], ms[end]) for end in (1, 3, 5)],
    "spans with no history": lambda ms: [span(ms[end - 1 : end], ms[end]) for end in (1, 3, 5)],
    "numbered spans": lambda ms: [
        otlp(dict([*numbered("gen_ai.prompt", ms[:end]), *numbered("gen_ai.completion", [ms[end]])]))
        for end in (1, 3, 5)
    ],
    "claude code": transcript,
}


def lines(entries):
    return "".join(json.dumps(entry, ensure_ascii=False) + "\n" for entry in entries)


@pytest.fixture
def load(tmp_path):
    def load(content, name="runs.jsonl", tools=TOOLS, **options):
        (tmp_path / "tools.json").write_text(json.dumps(tools))
        content = content if isinstance(content, str | bytes) else lines(content)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        [run_set] = load_runs(*[tmp_path / "tools.json"] * bool(tools), tmp_path / name, **options)
        return run_set

    return load


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_gives_the_one_run(load, name):
    run_set = load(FORMATS[name](chat()))
    assert [outline(run.messages) for run in run_set.runs] == [outline(chat())]
    assert run_set.skipped_lines == 0


SAVED = {
    "bom.jsonl": lambda runs: lines(runs).encode("utf-8-sig"),
    "powershell.jsonl": lambda runs: lines(runs).replace("\n", "\r\n\r\n").encode("utf-16"),
    "runs.JSONL.gz": lambda runs: gzip.compress(lines(runs).encode()),
    "lines.json": lines,
    "runs.log": lines,
    "list.json": json.dumps,
    "indented.jsonl": lambda runs: "\n".join(json.dumps(run, indent=2) for run in runs),
    "lists.json": lambda runs: lines(run["messages"] for run in runs),
}


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them(load, name, monkeypatch):
    monkeypatch.setattr(values, "_CHUNK", 7)
    runs = load(SAVED[name]([{"messages": chat(tag)} for tag in "ab"]), name).runs
    assert [outline(run.messages) for run in runs] == [outline(chat())] * 2


def test_the_spans_of_a_real_agent_need_no_catalog(load):
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
    from pydantic_ai import Agent
    from pydantic_ai.models.instrumented import InstrumentationSettings
    from pydantic_ai.models.test import TestModel

    def get_weather(city: str) -> str:
        """Get the weather."""
        return "Rain"

    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    agent = Agent(TestModel(custom_output_text="Done."), tools=[get_weather], instructions="Be brief.")
    agent.instrument = InstrumentationSettings(tracer_provider=provider)
    agent.run_sync("Weather?")
    [run] = load("\n".join(span.to_json() for span in exporter.get_finished_spans()), tools=()).runs
    said = [("system", "Be brief."), ("user", "Weather?"), ("assistant", "", "get_weather"), ("tool", "Rain")]
    assert outline(run.messages) == [*said, ("assistant", "Done.")]
    assert [list(parse_tool(tool).parameters["properties"]) for tool in run.tools] == [["city"]]


@pytest.mark.parametrize("packed", [False, True])
def test_a_record_needs_no_catalog(load, tmp_path, packed):
    recorder = Recorder(tmp_path / "record")
    for end in ENDS:
        recorder.write(chat()[:end], [], TOOLS)
    data = (tmp_path / "record").read_bytes()
    [run] = load(gzip.compress(data) if packed else data, "r.jsonl" + ".gz" * packed, tools=()).runs
    assert (outline(run.messages), run.tools) == (outline(chat()), TOOLS)


@given(order=st.permutations([(tag, end) for tag in "abc" for end in ENDS]))
def test_interleaved_requests_with_changing_system_prompts_are_one_run_each(tmp_path_factory, order):
    path = tmp_path_factory.mktemp("log") / "runs.jsonl"
    bodies = [
        {"model": "m", "system": f"It is {second}.", "messages": chat(tag)[:end], "tools": TOOLS}
        for second, (tag, end) in enumerate(order)
    ]
    path.write_text(lines(bodies), encoding="utf-8")
    assert [outline(run.messages[1:]) for run in load_runs(path)[0].runs] == [outline(chat())] * 3


def test_a_transcripts_subagents_and_compactions_are_runs_and_parallel_calls_one_step(load):
    asked = {"role": "user", "content": "Both"}
    _, user, text, first, second = transcript([asked, reply("get_weather", "send_email")])
    answer = list(transcript([result("get_weather", "Rain")], uuid="r"))[1]
    subagent = transcript(chat("sub"), isSidechain=True, agentId="a1")
    boundary = {"type": "system", "subtype": "compact_boundary", "sessionId": "s"}
    runs = load([user, text, first, first, answer, *subagent, second, boundary, *transcript(chat())]).runs
    steps = [[step.called for step in run.steps() if step.called] for run in runs]
    assert steps == [[["get_weather", "send_email"]], *[[["get_weather"], ["send_email"]]] * 2]


def test_calls_take_the_catalogs_spelling_and_unknown_ones_are_counted(load):
    tools = [{"name": "math.add", "description": "Add."}, {"name": "search", "description": "Find.", "group": "gh"}]
    run_set = load([[chat()[0], reply("math.add", "mcp__gh__search", "mcp__jira__search")]], tools=tools)
    assert [run.calls for run in run_set.runs] == [["math_add", "search", "mcp__jira__search"]]
    assert run_set.unknown_calls == {"mcp__jira__search": 1}


def test_torn_and_foreign_lines_are_counted(load):
    good = lines([{"messages": chat()}])
    broken = {"messages": [{"role": "assistant", "tool_calls": [3]}]}
    run_set = load(good[9:] + lines([broken, {"level": "info"}, 7]) + good + good[:-9])
    assert (len(run_set.runs), run_set.skipped_lines, run_set.first_skipped[-12:]) == (1, 5, "runs.jsonl:1")


@pytest.mark.parametrize(
    ("entries", "tools", "message"),
    [
        ([{"messages": chat()}], (), "does not define its tools"),
        ([{"messages": chat()}], [{"name": "other"}], "none of the tools .* 'get_weather'"),
        ([{"messages": chat()[:1]}], TOOLS, "No conversation .* has a tool call"),
        ([otlp({"gen_ai.tool.name": "get_weather"})], TOOLS, "message content is captured"),
        ([{"messages": chat(), "tools": [{"name": 3}]}], (), "runs.jsonl:1: Tool 3"),
    ],
)
def test_a_log_with_nothing_to_measure_says_why(load, entries, tools, message):
    with pytest.raises(ToolsiftError, match=message):
        load(entries, tools=tools)


def test_a_value_past_the_limit_is_refused(load, monkeypatch):
    monkeypatch.setattr(values, "MAX_VALUE_CHARACTERS", 100)
    with pytest.raises(LogError, match=r"runs\.jsonl:1: no JSON value ends"):
        load([{"messages": chat()}])


@pytest.mark.parametrize("tools", [[], ["get_weather"], "get_weather"])
def test_labelled_turns_are_not_taken_for_runs(tmp_path, tools):
    (tmp_path / "turns.jsonl").write_text(lines([{"messages": [*chat(), chat()[0]], "Expected tools": tools}]), "utf-8")
    assert not holds_runs(tmp_path / "turns.jsonl")


def test_a_long_log_is_sampled_in_little_memory(tmp_path):
    path, reports = tmp_path / "runs.jsonl", []
    with path.open("w", encoding="utf-8") as file:
        for tag in range(200):
            file.write(lines([{"messages": [*chat(tag), result("x", "x" * 200_000)], "tools": TOOLS}]))
    tracemalloc.start()
    [run_set] = load_runs(path, limit=5, progress=lambda *report: reports.append(report))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    size = path.stat().st_size
    both_readings = 2 * size // 2**20 + 1
    assert (len(run_set.runs), run_set.runs_in_log, reports[-1]) == (
        5,
        200,
        ("Reading MB", both_readings, both_readings),
    )
    assert peak < size / 4
