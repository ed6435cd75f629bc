"""Give tools from several sources names that are unique and that every provider accepts."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Sequence

MAX_LENGTH = 64
PORTABLE = re.compile(rf"[A-Za-z_][A-Za-z0-9_-]{{0,{MAX_LENGTH - 1}}}")
PORTABLE_PARAMETER = re.compile(rf"[A-Za-z0-9_.-]{{1,{MAX_LENGTH}}}")  # Anthropic refuses any other
_REFUSED = re.compile(r"[^A-Za-z0-9_-]+")
_COMPARISONS = str.maketrans({"<": "_lt", ">": "_gt"})  # `StartTime<` is not `StartTime>`


def portable_name(name: str) -> str:
    """`name` itself if OpenAI, Anthropic, Gemini and Bedrock all accept it, or else its nearest spelling."""
    if PORTABLE.fullmatch(name):
        return name
    plain = _REFUSED.sub("_", name if name.isascii() else _in_ascii(name)).strip("_-") or "tool"
    plain = f"_{plain}" if plain[0].isdigit() else plain
    return plain if len(plain) <= MAX_LENGTH else _with_digest(plain, name)


def unique_names(tools: Sequence[tuple[str, str]], reserved: Collection[str] = ()) -> list[str]:
    """A portable name for each of these distinct (group, name) pairs, whatever their order.

    A name that several groups use, or that is reserved, becomes `group__name` in each of them.
    """
    uses = Counter([*reserved, *(name for _, name in tools)])
    names = [portable_name(name if uses[name] == 1 else f"{group}__{name}") for group, name in tools]
    # Respelling can make two names meet (`a.b` and `a_b`). The one that was not respelled stays.
    uses = Counter([*reserved, *names])
    return [
        new if uses[new] == 1 or new == name else _with_digest(new, repr((group, name)))
        for new, (group, name) in zip(names, tools, strict=True)
    ]


def portable_parameter_names(parameters: Sequence[tuple[str, str]]) -> list[str]:
    """A distinct key for each (name, place). A name that needs no respelling has the first claim to itself."""
    keys: dict[int, str] = {}
    taken: set[str] = set()
    for at in sorted(range(len(parameters)), key=lambda at: not PORTABLE_PARAMETER.fullmatch(parameters[at][0])):
        key, place = parameters[at]
        while key in taken or not PORTABLE_PARAMETER.fullmatch(key):
            key = f"{key}_{place}" if key in taken else portable_name(key.translate(_COMPARISONS))
        taken.add(keys.setdefault(at, key))
    return [keys[at] for at in range(len(parameters))]


def _in_ascii(name: str) -> str:
    from anyascii import anyascii  # slow to import

    return anyascii(name)


def _with_digest(name: str, identity: str) -> str:
    suffix = "_" + hashlib.sha256(identity.encode()).hexdigest()[:8]
    return name[: MAX_LENGTH - len(suffix)] + suffix
