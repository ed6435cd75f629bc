"""What the encoder and the keyword index read of a tool."""

import re
from itertools import islice

from toolsift.text.clauses import condense
from toolsift.text.words import split_name, tidy
from toolsift.tools.spec import ToolSpec

_SUMMARY_WORDS = 60
_SUMMARY_CHARACTERS = 500
_SUMMARY_PARAMETERS = 8
_EXCLUSION = re.compile(
    r"""\b(?: (?:do\s?n[o'’]t|never|should\s?n[o'’]t\ be|must\ not\ be|not\ to\ be)\ (?:used?|call(?:ed)?)\b
            | (?<!if\ )not\ (?:intended\ |meant\ |suitable\ )?for\b
            | when\ not\ to\ use\b
            | (?:kh[oô]ng|[dđ][uừ]ng)\ (?:n[eê]n\ |[dđ][uư][oợ]c\ )?
              (?:d[uù]ng|s[uử]\ d[uụ]ng|d[aà]nh|[aá]p\ d[uụ]ng)
              \ ?(?:cho|khi|[dđ][eể]|n[eế]u|v[oớ]i|tool|c[oô]ng\ c[uụ]|:) )
        .*? (?: [.!?。](?=\s|$) | \n(?!\s*[-*•]) | $
            | (?=[;,]\ (?:use\ (?:it\ |this\ )?(?:when|for|to)|dùng\ khi)) )""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_NEGATION = re.compile(r"not|n['’]t|never|kh[oô]ng|[dđ][uừ]ng")


def purpose(spec: ToolSpec) -> str:
    """The description less its "do not use for" clauses, which would attract what they exclude."""
    description = tidy(spec.description)
    return _EXCLUSION.sub(" ", description) if _NEGATION.search(description.lower()) else description


def summary(spec: ToolSpec, description: str) -> str:
    """`description` is the tool's `purpose`."""
    opening = " ".join(condense(description, 400)[:_SUMMARY_CHARACTERS].split()[:_SUMMARY_WORDS])
    parameters = " ".join(islice(spec.parameters.get("properties") or (), _SUMMARY_PARAMETERS))
    return f"{split_name(tidy(spec.name))}: {opening} {split_name(tidy(parameters))}".strip()


def details(spec: ToolSpec) -> str:
    """The parameters' names, descriptions and allowed values."""
    parts: list[object] = []
    for name, schema in (spec.parameters.get("properties") or {}).items():
        parts.append(name)
        if isinstance(schema, dict):
            choices = schema.get("enum")
            parts += [schema.get("description") or "", *(choices if isinstance(choices, list) else ())]
    return tidy(" ".join(map(str, parts)))
