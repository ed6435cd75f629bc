"""Build the bfcl-live and bfcl-multiturn sets from the Berkeley Function Calling Leaderboard (Apache-2.0).

pip download --no-deps bfcl-eval==2026.3.23
python benchmarks/bfcl.py bfcl_eval-2026.3.23-py3-none-any.whl sets
"""

import ast
import json
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

Json = dict[str, Any]

LIVE = ("live_simple", "live_multiple", "live_parallel", "live_parallel_multiple")
APIS = (
    "gorilla_file_system",
    "math_api",
    "message_api",
    "posting_api",
    "ticket_api",
    "trading_bot",
    "travel_booking",
    "vehicle_control",
)
JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array"}


def live(data: zipfile.Path) -> tuple[list[Json], list[Json]]:
    """Every tool offered to any live question, pooled into one catalog under its most common definition."""
    definitions: defaultdict[str, Counter[str]] = defaultdict(Counter)
    turns = []
    for category in LIVE:
        for question, calls in answered(data, category):
            for function in question["function"]:
                definitions[function["name"]][json.dumps(tool(function))] += 1
            needed = list(dict.fromkeys(name for call in calls for name in call))
            turns.append({"id": question["id"], "messages": question["question"][0], "tools": needed})
    return [json.loads(versions.most_common(1)[0][0]) for versions in definitions.values()], turns


def multiturn(data: zipfile.Path) -> tuple[list[Json], list[Json]]:
    """One turn for each user message, after the right calls for the earlier ones. Nothing is executed."""
    tools = [
        tool(function) | {"group": api}
        for api in APIS
        for function in read(data / "multi_turn_func_doc" / f"{api}.json")
    ]
    parameters = {each["name"]: list(each["parameters"]["properties"]) for each in tools}
    turns = []
    for question, answers in answered(data, "multi_turn_base"):
        history: list[Json] = []
        for step, (messages, sources) in enumerate(zip(question["question"], answers, strict=True)):
            history = history + messages
            calls = [parse_call(source, parameters) for source in sources]
            if needed := list(dict.fromkeys(call["name"] for call in calls)):
                turns.append({"id": f"{question['id']}-{step}", "messages": history, "tools": needed})
            history = history + list(replies(calls, step))
    return tools, turns


def parse_call(source: str, parameters: dict[str, list[str]]) -> Json:
    call = ast.parse(source, mode="eval").body
    name = call.func.id
    nodes = dict(zip(parameters[name], call.args, strict=False)) | {k.arg: k.value for k in call.keywords}
    arguments = {key: ast.literal_eval(node) for key, node in nodes.items()}
    return {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}


def replies(calls: list[Json], step: int) -> Iterator[Json]:
    for number, call in enumerate(calls):
        call_id = f"call_{step}_{number}"
        tool_call = {"id": call_id, "type": "function", "function": call}
        yield {"role": "assistant", "content": None, "tool_calls": [tool_call]}
        yield {"role": "tool", "tool_call_id": call_id, "name": call["name"], "content": '{"status": "ok"}'}
    yield {"role": "assistant", "content": "Done."}


def tool(function: Json) -> Json:
    return {key: json_schema(function[key]) for key in ("name", "description", "parameters")}


def json_schema(node: Any) -> Any:
    """BFCL writes Python's names for types."""
    if not isinstance(node, dict):
        return node
    return {
        key: JSON_TYPES.get(value, value) if key == "type" and isinstance(value, str) else json_schema(value)
        for key, value in node.items()
        if (key, value) != ("type", "any")
    }


def answered(data: zipfile.Path, category: str) -> Iterator[tuple[Json, list[Any]]]:
    file = f"BFCL_v4_{category}.json"
    for question, answer in zip(read(data / file), read(data / "possible_answer" / file), strict=True):
        yield question, answer["ground_truth"]


def read(file: zipfile.Path) -> list[Json]:
    with file.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines if line.strip()]


@click.command(help=__doc__)
@click.argument("wheel", type=click.Path(exists=True, dir_okay=False))
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
def main(wheel: str, out: Path) -> None:
    data = zipfile.Path(wheel, "bfcl_eval/data/")
    for name, convert in (("bfcl-live", live), ("bfcl-multiturn", multiturn)):
        tools, turns = convert(data)
        (out / name).mkdir(parents=True, exist_ok=True)
        for file, rows in (("tools.jsonl", tools), ("queries.jsonl", turns)):
            (out / name / file).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
        click.echo(f"{out / name}: {len(tools)} tools, {len(turns)} turns")


if __name__ == "__main__":
    main()
