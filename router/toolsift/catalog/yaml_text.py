"""Parse YAML into the same data as JSON would give, refusing what would exhaust the machine."""

import re
from collections.abc import Iterator
from typing import Any

import orjson
import yaml

from toolsift.errors import CatalogError

MAX_DEPTH = 200
MAX_ALIASED = 64 * 2**20  # characters that aliases may add to a file


class _Loader(yaml.CSafeLoader):
    """Reads plain values as YAML 1.2 does: `no`, `on`, `12:30`, `007` and dates stay text."""

    yaml_implicit_resolvers = {}  # noqa: RUF012 - PyYAML keeps these on the class

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        # A forgotten dash joins two tools into one mapping, and the second would replace the first.
        seen = set()
        for key, _ in () if hasattr(node, "flattened") else node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(None, None, f"{key.value!r} is given twice", key.start_mark)
                seen.add(key.value)
        vars(node)["flattened"] = True  # merged keys may repeat, and a merged node comes here again
        super().flatten_mapping(node)


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][0-9]*)",
    "float": r"-?(\.[0-9]+|(0|[1-9][0-9]*)(\.[0-9]*)?)([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(rf"(?:{_pattern})\Z"), None)


def parse_yaml(text: str, name: str) -> Iterator[tuple[str, Any]]:
    """Each document in `text`, after its place."""
    try:
        _check_limits(text)
        documents = [document for document in yaml.load_all(text, _Loader) if document is not None]
        # The round trip makes keys such as 200 text, and gives each use of an alias its own copy.
        documents = orjson.loads(orjson.dumps(documents, option=orjson.OPT_NON_STR_KEYS))
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f"{name}:{mark.line + 1}:{mark.column + 1}" if mark else name
        raise CatalogError(f"{place}: cannot read this YAML: {error.problem}.") from error
    except (yaml.YAMLError, ValueError, KeyError, orjson.JSONEncodeError) as error:
        raise CatalogError(f"{name}: cannot read this YAML: {' '.join(str(error).split())}.") from error
    for number, document in enumerate(documents, 1):
        yield name if len(documents) == 1 else f"{name}, document {number}", document


def _check_limits(text: str) -> None:
    """Measure the expanded data from the parser's events, before any of it is built."""
    size = aliased = 0
    anchors: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Loader):
        problem = None
        if isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = len(event.value) + 8
            size += anchors[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, size))
            size += 8
            if len(opened) > MAX_DEPTH:
                problem = f"it is nested deeper than the limit of {MAX_DEPTH} levels"
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            anchors[anchor] = size - start
        elif isinstance(event, yaml.AliasEvent):
            size += anchors.get(event.anchor, 0)
            aliased += anchors.get(event.anchor, 0)
            if any(anchor == event.anchor for anchor, _ in opened):
                problem = f"the alias *{event.anchor} contains itself"
            elif aliased > MAX_ALIASED:
                problem = f"its aliases expand past the limit of {MAX_ALIASED // 2**20} MB"
        if problem:
            raise yaml.MarkedYAMLError(None, None, problem, event.start_mark)  # type: ignore[arg-type]
