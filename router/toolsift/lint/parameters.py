"""Checks of one tool's parameters. Each rule reports once a tool, listing the parameters."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from toolsift.lint.words import JOB_OF, fold, words

Schema = Mapping[str, Any]

MESSAGES = {
    "undescribed-parameter": "no description for {}",
    "no-enum": "fixed choices but no enum for {}",
    "no-format": "no format for {}",
    "no-range": "no range for {}",
    "undefined-required": "required but not defined: {}",
    "many-jobs": "the job is chosen by {}",
}
QUOTED = r"""['"`“][\w .+-]{1,25}['"`”]"""
BARE_LIST = r"(?:(?:\w+, )*\w+,? (?:or|hoac|hay) |(?:\w+, ){2,})\w+\W*$"
CHOICES = re.compile(
    r"\b(?:one of|mot trong)(?: the following)?(?: cac)?(?: values| gia tri)?(?: sau)?\s*(?:[:(\['\"`]|\w+,)"
    r"|\b(?:valid|allowed|possible|supported|accepted) (?:values|options)(?: are|:)|\b(?:options|choices):"
    rf"|{QUOTED},? (?:or|hoac|hay) {QUOTED}|\[enum\]|(?:^|[ (])\w+ ?\| ?\w|(?::|\beither) {BARE_LIST}"
)
# "Owner (user or organization)" lists kinds of value, while "Order (asc or desc)" lists the values.
LOOSE_CHOICES = re.compile(rf"(?:\(|^){BARE_LIST}")
CATEGORY_NAME = re.compile(r"\b(?:type|kind|mode|order|sort|direction|format|level|state|method|class|loai|size)\b")
OPEN_ENDED = re.compile(
    r"\be\.?g\b|such as|example|for instance|\bif the\b|\blike\b|\betc\b|\.\.\.|vi du|\bvd\b|v\.v|comma.separated"
    r"|\b(?:id|name|path|url|ten|ma)\b[^.]{0,20}\b(?:or|hoac)\b|\b(?:or|hoac) (?:id|name|path|url|ten|ma)\b"
)
CHOICE_NAME = re.compile(r"status|priority|severity|unit|visibility|sort (?:order|direction)|trang thai")
FORMAT_NAME = re.compile(
    r"(?:\w+ )*(?:date|datetime|timestamp|deadline|birthday|dob|email)|(?:start|end|departure|arrival) time"
    r"|(?:date|ngay)(?: (?:from|to|di|ve|sinh|bay|bat dau|ket thuc))?|(?:created|updated|due) at"
)
FORMAT_TOLD = re.compile(r"yyyy|hh:mm|\biso|\brfc|unix|epoch|\d{4}|format|dinh dang|@|separated|natural")
RANGE_NAME = re.compile(
    r"limit|per page|page size|max results|top k|(?:\w+ )?(?:percent|percentage|rating)|quantity|so luong|age"
)
RANGE_TOLD = re.compile(
    r"\b(?:between|from|tu) -?[\d.]+ (?:and|to|den) -?\d|[(:] ?\d+ ?(?:-|–|to) ?\d+\b(?!-)"
    r"|\b(?:max|maximum|at most|toi da)(?: value)?(?: is| of|:)? \d"
)
DISPATCH_NAME = re.compile(r"(?:action|operation|op|hanh dong|thao tac)(?: type| name)?")
MAYBE_DISPATCH_NAME = re.compile(r"command|cmd|mode|method|task|verb|intent|function")
MAX_LISTED = 5
_INDIRECT = {"$ref", "allOf", "anyOf", "oneOf"}


def check_parameters(schema: Schema) -> Iterator[tuple[str, str]]:
    found: defaultdict[str, list[str]] = defaultdict(list)
    for path, field in _fields(schema, schema, ""):
        for rule in _faults(" ".join(words(path.rpartition(".")[2])), field):
            if rule != "many-jobs" or "." not in path:  # deeper down, it is data
                found[rule].append(path)
    required = schema.get("required")
    if isinstance(required, list) and _INDIRECT.isdisjoint(schema):
        for name in map(str, required):
            if name not in (schema.get("properties") or {}):
                found["undefined-required"].append(name)
    for rule, paths in found.items():
        yield rule, MESSAGES[rule].format(listed(paths))


def listed(names: list[str]) -> str:
    more = f" and {len(names) - MAX_LISTED:,} more" if len(names) > MAX_LISTED else ""
    return ", ".join(f"`{name}`" for name in names[:MAX_LISTED]) + more


def _faults(name: str, field: Schema) -> Iterator[str]:
    text = fold(str(field.get("description") or "")[:1000]).strip()
    kinds = str(field.get("type")).lower()  # Gemini writes STRING, and a type may be a list
    closed = "enum" in field or "const" in field
    if not text and not field.get("properties") and "const" not in field:
        yield "undescribed-parameter"
    if "string" in kinds or closed:
        if _chooses_job(name, field, text):
            yield "many-jobs"
        elif closed or field.keys() & {"format", "pattern"}:
            return
        elif FORMAT_NAME.fullmatch(name):
            if not FORMAT_TOLD.search(text) and not field.get("examples"):
                yield "no-format"
        elif _lists_choices(name, text) and not OPEN_ENDED.search(text):
            yield "no-enum"
    elif "integer" in kinds or "number" in kinds:
        bounds = field.keys() & {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
        if not bounds and (RANGE_NAME.fullmatch(name) or RANGE_TOLD.search(text)):
            yield "no-range"


def _lists_choices(name: str, text: str) -> bool:
    loose = CATEGORY_NAME.search(name) and LOOSE_CHOICES.search(text)
    return bool(loose or CHOICES.search(text) or CHOICE_NAME.fullmatch(name))


def _chooses_job(name: str, field: Schema, text: str) -> bool:
    certain = DISPATCH_NAME.fullmatch(name) is not None
    choices = field.get("enum")
    if isinstance(choices, list):
        verbs = [word for choice in choices for word in words(str(choice))[:1]]
    elif certain:
        verbs = words(text)
    else:
        return False
    jobs = {JOB_OF[verb] for verb in verbs if verb in JOB_OF}
    if certain:
        return len(jobs) > 1 or not (choices or text or "const" in field)
    return len(jobs) > 1 and MAYBE_DISPATCH_NAME.fullmatch(name) is not None and "post" not in verbs


def _fields(schema: Schema, root: Schema, prefix: str) -> Iterator[tuple[str, Schema]]:
    """Each parameter, and each one nested in it. Schemas under `$defs` are not entered: they may be endless."""
    properties = schema.get("properties")
    for name, field in properties.items() if isinstance(properties, dict) else ():
        if isinstance(field, dict):
            yield prefix + name, _effective(field, root)
            inner = field["items"] if isinstance(field.get("items"), dict) else field
            if "properties" in inner:
                yield from _fields(inner, root, f"{prefix}{name}.")


def _effective(field: Schema, root: Schema) -> Schema:
    """The field with what it takes from a union (an optional value, say) or a `$ref` (an Enum class)."""
    if _INDIRECT.isdisjoint(field):
        return field
    unions = (field.get(key) for key in ("anyOf", "oneOf", "allOf"))
    options = [option for union in unions if isinstance(union, list) for option in union]
    definitions = root.get("$defs") or root.get("definitions")
    merged: dict[str, Any] = {}
    for part in [*options, field]:
        if isinstance(part, Mapping) and part.get("type") != "null":
            if isinstance(definitions, Mapping):
                target = definitions.get(str(part.get("$ref")).rpartition("/")[2])
                merged |= target if isinstance(target, Mapping) else {}
            merged |= part
    return merged
