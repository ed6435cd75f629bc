"""Find the tool definitions that a model will misuse."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from toolsift.lint.parameters import check_parameters
from toolsift.lint.rules import RULES, Rule, enabled, matching
from toolsift.lint.wording import check_description, check_name
from toolsift.tools.builtins import builtin_name
from toolsift.tools.spec import ToolSpec, parse_tool

__all__ = ["RULES", "Finding", "Rule", "lint"]

MAX_TOOLS = 128
MAX_TOOL_TOKENS = 1000


@dataclass(frozen=True)
class Finding:
    rule: Rule
    tool: str | None
    """The tool's name, or None for the catalog as a whole."""
    message: str


def lint(tools: Iterable[Any], *, select: Sequence[str] = ("ALL",), ignore: Sequence[str] = ()) -> list[Finding]:
    """The findings, in the catalog's order. `ignore` takes rules, and `RULE:GLOB` for some tools only."""
    rules = enabled(select, [selector for selector in ignore if ":" not in selector])
    scoped = [selector.split(":", 1) for selector in ignore if ":" in selector]
    exemptions = [(matching(selector), glob) for selector, glob in scoped]
    tools = [tool for tool in tools if not builtin_name(tool)]
    specs = [parse_tool(tool) for tool in tools]
    findings = [
        Finding(RULES[rule], name, message)
        for name, rule, message in _check(tools, specs, rules)
        if rule in rules and not any(rule in names and fnmatchcase(name or "", glob) for names, glob in exemptions)
    ]
    order: dict[str | None, int] = {spec.name: index for index, spec in enumerate(specs)}
    return sorted(findings, key=lambda finding: (order.get(finding.tool, -1), finding.rule.code))


def _check(tools: list[Any], specs: list[ToolSpec], rules: set[str]) -> Iterator[tuple[str | None, str, str]]:
    if len(specs) > MAX_TOOLS:
        tokens = sum(spec.tokens for spec in specs)
        yield None, "large-catalog", f"binding all {len(specs):,} tools costs about {tokens:,} tokens"
    for tool, spec in zip(tools, specs, strict=True):
        # The loader mends names, but the author's own is the one to judge.
        written = str(tool.get("original_name", spec.name)) if isinstance(tool, Mapping) else spec.name
        for rule, message in (
            *check_name(written, spec.description),
            *check_description(spec),
            *check_parameters(spec.parameters),
        ):
            yield spec.name, rule, message
        if spec.tokens > MAX_TOOL_TOKENS:
            yield spec.name, "costly-schema", f"it costs about {spec.tokens:,} tokens, over {MAX_TOOL_TOKENS:,}"
    if len(specs) > 1 and rules & {"look-alike", "example-not-retrieved"}:
        from toolsift.lint.retrieval import check_examples, check_look_alikes
        from toolsift.router import ToolRouter

        # Without the examples, which would find their own tool whatever its description says.
        router = ToolRouter(
            {key: getattr(s, key) for key in ("name", "description", "parameters", "group")} for s in specs
        )
        if "look-alike" in rules:
            yield from check_look_alikes(router)
        if "example-not-retrieved" in rules:
            yield from check_examples(router, specs)
