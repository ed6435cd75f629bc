"""The training text: the public sets in a data folder, and the model-written rows beside this file."""

import gzip
import json
import random
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from toolsift.catalog import parse_tool
from toolsift.tools.wording import purpose, summary

WRITTEN = Path(__file__).parent / "data"
REQUESTS = {"written": "requests.jsonl", "implied": "implied.jsonl", "typed": "typed.jsonl", "plans": "plans.jsonl"}
# How many requests to take of each. The large sets are uniform, and the teacher's time goes by the token.
PUBLIC_SETS = {
    "acebench": 700, "bfcl-static": 1000, "glaive": 400, "nestools": 200, "seal-tools": 500,
    "toolace-xlam-sample": 500, "toolalpaca": 250, "massive-en": 3000, "massive-vi": 4000, "massive-multi": 3000,
    "banking77": 3000, "nlupp": 1400,
}  # fmt: skip

Wordings = tuple[str, ...]  # one tool, in each language that it is described in


@dataclass(frozen=True)
class Example:
    text: str
    tools: tuple[Wordings, ...]
    group: str
    lang: str
    names: tuple[str, ...] = ()
    """Of the tools, in their catalog."""


def read_rows(path: Path) -> list[dict[str, Any]]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def _fingerprint(tool: dict[str, Any]) -> str:
    return re.sub(r"\W+", " ", (tool["description"] or "").lower()).strip()[:80]


@cache
def load_catalogs(data: Path) -> dict[str, dict[str, list[dict[str, Any]]]]:
    """Tools by catalog and name, less any that an evaluation catalog also holds."""
    evaluated = [path for sets in ("eval", "people", "runs/eval") for path in data.glob(f"{sets}/*/tools.jsonl")]
    held_out = {_fingerprint(tool) for path in evaluated for tool in read_rows(path)}
    catalogs: dict[str, dict[str, list[dict[str, Any]]]] = defaultdict(dict)
    for path in sorted(data.glob("train/*/tools.jsonl.gz")):
        for tool in read_rows(path):
            if _fingerprint(tool) not in held_out:
                catalogs[path.parent.name][tool["name"]] = [tool]
    for name, tools in catalogs["toucan-tools"].items():
        tools[0]["name"] = name.split(".", 1)[1]  # the prefix is the publisher's handle
    for name, tools in catalogs["massive-vi"].items():
        tools += catalogs["massive-vi-vitools"][name]
    for row in read_rows(WRITTEN / "tools.jsonl"):
        tool = row | {"parameters": {"properties": {name: {} for name in row["parameters"]}}}
        wordings = [tool | {"description": row[lang]} for lang in ("en", "vi") if lang in row]
        catalogs[row["catalog"]][row["name"]] = wordings
    for name in ("software", "backoffice"):
        catalogs[name] = {row["name"]: [tool_of(row)] for row in read_rows(WRITTEN / "runs" / f"{name}-tools.jsonl")}
    return catalogs


def load_examples(data: Path, *, sampled: bool = False) -> dict[str, list[Example]]:
    """Labelled requests by source. A model-written source is named `KIND/CATALOG`, by the kinds in `REQUESTS`."""
    catalogs = load_catalogs(data)
    rows = [(f"{kind}/{row['catalog']}", row) for kind, file in REQUESTS.items() for row in read_rows(WRITTEN / file)]
    for name, count in PUBLIC_SETS.items():
        public = read_rows(data / "train" / name / "queries.jsonl.gz")
        for row in random.Random(0).sample(public, min(count, len(public))) if sampled else public:
            asked = [message["content"] for message in row["messages"] if message["role"] == "user"]
            rows.append((name, row | {"catalog": name, "text": " ".join(asked)}))
    sources = defaultdict(list)
    for source, row in rows:
        tools = [catalogs[row["catalog"]].get(name) for name in dict.fromkeys(row["tools"])]
        if tools and all(tools):
            wordings = tuple(tuple(summary(spec, purpose(spec)) for spec in map(parse_tool, tool)) for tool in tools)
            first = tools[0][0]
            group = first.get("group") or first["name"]
            sources[source].append(Example(row["text"], wordings, group, row.get("lang", "en"), tuple(row["tools"])))
    for row in read_rows(WRITTEN / "glossary.jsonl"):
        sources["written/glossary"].append(Example(row["vi"], ((row["en"],),), row["en"], "vi"))
    return sources


def tool_of(row: dict[str, Any]) -> dict[str, Any]:
    """A model-written tool, whose parameters are only names."""
    properties = {name: {} for name in (*row["required"], *row["optional"])}
    return row | {"parameters": {"properties": properties, "required": row["required"]}}
