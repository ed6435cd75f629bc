"""Give tools from several sources names that are unique and that every provider accepts."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Sequence

MAX_LENGTH = 64
PORTABLE = re.compile(rf"[A-Za-z_][A-Za-z0-9_-]{{0,{MAX_LENGTH - 1}}}")


def portable_name(name: str) -> str:
    """`name` itself if OpenAI, Anthropic, Gemini and Bedrock all accept it, or else its nearest spelling."""
    if PORTABLE.fullmatch(name):
        return name
    from anyascii import anyascii

    plain = re.sub(r"[^A-Za-z0-9_-]+", "_", anyascii(name)).strip("_-") or "tool"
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


def _with_digest(name: str, identity: str) -> str:
    suffix = "_" + hashlib.sha256(identity.encode()).hexdigest()[:8]
    return name[: MAX_LENGTH - len(suffix)] + suffix
