"""The rules: what each is called, how much it matters, and how to mend it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from toolsift.errors import ToolsiftError

Severity = Literal["error", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)


class UnknownRuleError(ToolsiftError, ValueError):
    """A selector matches no rule."""


@dataclass(frozen=True)
class Rule:
    code: str
    name: str
    severity: Severity
    why: str
    fix: str


RULES = {
    rule.name: rule
    for rule in [
        Rule(
            "TS101",
            "invalid-name",
            "error",
            "Providers reject a request that holds this name.",
            "Use at most 64 ASCII letters, digits, _ and -, starting with a letter.",
        ),
        Rule(
            "TS102",
            "vague-name",
            "warning",
            "A name that could mean anything is called for anything, or for nothing.",
            "Name the action and its object, as in refund_payment.",
        ),
        Rule(
            "TS103",
            "not-verb-and-noun",
            "info",
            "The model must guess what is done, or to what.",
            "Use a verb and a noun, as in get_weather or tim_chuyen_bay.",
        ),
        Rule(
            "TS104",
            "duplicate-name",
            "error",
            "Anthropic and Gemini reject a request that holds one name twice.",
            "Rename or remove one.",
        ),
        Rule(
            "TS201",
            "no-description",
            "error",
            "The model and the router have only the name to go by.",
            "Say what the tool does, when to use it and when not to.",
        ),
        Rule(
            "TS202",
            "thin-description",
            "warning",
            "It tells the model little that the name did not.",
            "Say what the tool needs and returns, when to use it and when not to.",
        ),
        Rule(
            "TS203",
            "no-use-when",
            "info",
            "The model misses requests that are worded unlike the description.",
            'Add "Use when ..." or "Dùng khi ...", in the words that users would use.',
        ),
        Rule(
            "TS204",
            "no-do-not-use",
            "info",
            "The model calls the tool for requests that are only near its job.",
            'Add "Do not use for ..." or "KHÔNG dùng cho ...", naming the nearest other job.',
        ),
        Rule(
            "TS301",
            "undescribed-parameter",
            "warning",
            "The model guesses the value from the parameter's name.",
            "Describe each one: its meaning, its unit, or where the value comes from.",
        ),
        Rule(
            "TS302",
            "no-enum",
            "warning",
            "The model invents spellings for a fixed set of choices.",
            'List the choices in "enum".',
        ),
        Rule(
            "TS303",
            "no-format",
            "info",
            'The model sends what the user typed, such as "next Friday" or "Lan".',
            'Add "format" (date, date-time, email) or "pattern".',
        ),
        Rule(
            "TS304",
            "no-range",
            "info",
            "The model sends numbers that the tool refuses.",
            'Add "minimum" and "maximum".',
        ),
        Rule(
            "TS305",
            "undefined-required",
            "error",
            "The model is told to send a parameter that it is never shown.",
            'Define it under "properties", or remove it from "required".',
        ),
        Rule(
            "TS306",
            "invalid-parameter-name",
            "error",
            "The provider rejects the whole request that holds this tool.",
            "Use 1 to 64 ASCII letters, digits, _, . and -.",
        ),
        Rule(
            "TS307",
            "invalid-schema",
            "error",
            "Some provider rejects the whole request that holds this tool.",
            'Make the top level a plain object, give each array "items", and use JSON Schema\'s own types.',
        ),
        Rule(
            "TS308",
            "invalid-strict-schema",
            "error",
            'OpenAI rejects a tool with "strict": true unless its objects are closed and their fields required.',
            'Add "additionalProperties": false, and make an optional field required but nullable.',
        ),
        Rule(
            "TS401",
            "many-jobs",
            "warning",
            "The model mixes up the jobs' parameters, and reading cannot be allowed without deleting.",
            "Make one tool for each job, as in create_user and delete_user.",
        ),
        Rule(
            "TS501",
            "look-alike",
            "warning",
            "The model picks between them by chance.",
            'Merge them, or have each say "Do not use for ...: use OTHER_TOOL".',
        ),
        Rule(
            "TS601",
            "large-catalog",
            "info",
            "OpenAI takes at most 128 tools in a request, and models choose worse among many.",
            "Bind it through a ToolRouter; if you do, ignore this rule.",
        ),
        Rule(
            "TS602",
            "costly-schema",
            "warning",
            "Every request that binds the tool pays for it.",
            "Drop rarely used parameters and unused $defs, and shorten long descriptions and enums.",
        ),
        Rule(
            "TS603",
            "example-not-retrieved",
            "warning",
            "Requests like it may never be offered the tool.",
            "Put the example's words in the description, or move it to the tool that it fits.",
        ),
        Rule(
            "TS604",
            "unused-overlay",
            "warning",
            "The tool that was meant gains nothing, or is not hidden.",
            "Correct the name, or remove it from the overlay.",
        ),
    ]
}


def matching(selector: str) -> set[str]:
    """The names of the rules that a code, the start of a code, a name or ALL stands for."""
    names = {
        rule.name
        for rule in RULES.values()
        if selector.upper() == "ALL" or rule.code.startswith(selector.upper()) or rule.name == selector.lower()
    }
    if not names or not selector:
        raise UnknownRuleError(f"No rule matches {selector!r}. `toolsift lint --rules` lists them.")
    return names


def enabled(select: Iterable[str], ignore: Iterable[str]) -> set[str]:
    """As in ruff, the more specific selector wins, and `ignore` wins a tie."""
    steps = [(selector, True) for selector in select] + [(selector, False) for selector in ignore]
    names: set[str] = set()
    for selector, wanted in sorted(steps, key=lambda step: _specificity(step[0])):
        names = names | matching(selector) if wanted else names - matching(selector)
    return names


def _specificity(selector: str) -> int:
    return 0 if selector.upper() == "ALL" else min(len(selector), len("TS101"))  # a name is as a whole code
