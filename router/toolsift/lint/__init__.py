"""Find the tool definitions that a model will misuse."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from toolsift.catalog.load import Entry
from toolsift.catalog.overlay import Overlay, OverlaySource
from toolsift.lint.look_alikes import check_look_alikes
from toolsift.lint.parameters import check_parameters
from toolsift.lint.providers import check_providers
from toolsift.lint.rules import RULES, Rule, enabled, matching
from toolsift.lint.wording import check_description, check_name
from toolsift.runtime.garbage import collector_paused
from toolsift.tools.builtins import builtin_name
from toolsift.tools.spec import ToolSpec, fields_of, parse_tool

__all__ = ["RULES", "Finding", "Rule", "lint"]

MAX_TOOLS = 128
MAX_TOOL_TOKENS = 1000


@dataclass(frozen=True)
class Finding:
    rule: Rule
    tool: str | None
    """The tool's name, or None for the catalog as a whole."""
    message: str


@collector_paused()
def lint(
    tools: Iterable[Any], *, select: Sequence[str] = ("ALL",), ignore: Sequence[str] = (), overlay: OverlaySource = None
) -> list[Finding]:
    """The findings, in the catalog's order. `ignore` takes rules, and `RULE:GLOB` for some tools only.

    Tools are judged with what `overlay` adds, and those that it hides are not judged.
    """
    rules = enabled(select, [selector for selector in ignore if ":" not in selector])
    scoped = [selector.split(":", 1) for selector in ignore if ":" in selector]
    exemptions = [(matching(selector), glob) for selector, glob in scoped]
    parsed = [(tool.tool, tool.spec) if isinstance(tool, Entry) else (tool, None) for tool in tools]
    tools = [tool for tool, _ in parsed if not builtin_name(tool)]
    specs = [spec or parse_tool(tool) for tool, spec in parsed if not builtin_name(tool)]
    findings = [
        Finding(RULES[rule], name, message)
        for name, rule, message in _check_overlaid(tools, specs, rules, Overlay(overlay))
        if rule in rules and not any(rule in names and fnmatchcase(name or "", glob) for names, glob in exemptions)
    ]
    order: dict[str | None, int] = {spec.name: index for index, spec in enumerate(specs)}
    return sorted(findings, key=lambda finding: (order.get(finding.tool, -1), finding.rule.code))


def _check_overlaid(
    tools: list[Any], specs: list[ToolSpec], rules: set[str], overlay: Overlay
) -> Iterator[tuple[str | None, str, str]]:
    yield from ((None, "unused-overlay", message) for message in overlay.unmatched(specs))
    hidden = overlay.hides(specs)
    shown = [row for row in range(len(specs)) if row not in hidden]
    yield from _check([tools[row] for row in shown], overlay.apply([specs[row] for row in shown]), rules)


def _check(tools: list[Any], specs: list[ToolSpec], rules: set[str]) -> Iterator[tuple[str | None, str, str]]:
    if len(specs) > MAX_TOOLS:
        tokens = sum(spec.tokens for spec in specs)
        yield None, "large-catalog", f"binding all {len(specs):,} tools costs about {tokens:,} tokens"
    for tool, spec in zip(tools, specs, strict=True):
        # Anthropic's strict tools may have optional fields.
        strict = isinstance(tool, dict) and "input_schema" not in tool and fields_of(tool).get("strict") is True
        for rule, message in (
            *check_name(spec.own_name, spec.description),  # the loader mends names, but the author's is judged
            *check_description(spec),
            *check_parameters(spec.parameters),
            *check_providers(spec.parameters, strict=strict),
        ):
            yield spec.name, rule, message
        if spec.tokens > MAX_TOOL_TOKENS:
            yield spec.name, "costly-schema", f"it costs about {spec.tokens:,} tokens, over {MAX_TOOL_TOKENS:,}"
    for name, uses in Counter(spec.name for spec in specs).items():
        if uses > 1:
            yield name, "duplicate-name", f"{uses} tools have this name"
    distinct = list({spec.name: spec for spec in specs}.values())
    if "look-alike" in rules:
        yield from check_look_alikes(distinct)
    if "example-not-retrieved" in rules and len(distinct) > 1 and any(spec.examples for spec in distinct):
        from toolsift.lint.retrieval import check_examples  # slow to import

        yield from check_examples(distinct)
