"""Checks of one tool's name and description. Each yields (rule, message)."""

import re
from collections.abc import Iterator
from functools import lru_cache

from toolsift.lint.words import DO_NOT_USE, JOB_OF, THINGS, USE_WHEN, VAGUE, VERBS, fold, word_stems, words
from toolsift.tools.names import PORTABLE, portable_name
from toolsift.tools.spec import ToolSpec
from toolsift.tools.wording import purpose

MIN_WORDS = 5
MIN_NEW_WORDS = 2
JOINED = r"(get|list|create|update|delete|search|find|send|fetch)\w{4,}"  # getweather
PLACEHOLDER = re.compile(r"\W*(todo|tbd|fixme|n/?a|none|null|(no )?description( available)?)?\W*", re.I)


def check_name(name: str, description: str) -> Iterator[tuple[str, str]]:
    if not PORTABLE.fullmatch(name):
        yield "invalid-name", f"{name!r} is not valid for every provider; {portable_name(name)!r} is"
    parts = words(name)
    if _is_vague(parts):
        yield "vague-name", "the name does not say what the tool works on"
    elif not fold(name).isascii():
        return  # a language whose verbs are unknown here
    elif not any(map(is_verb, parts)) and "to" not in parts[1:-1] and not _opens_with_verb(description, parts):
        # (In celsius_to_kelvin, "to" does the verb's work.)
        yield "not-verb-and-noun", "the name has no verb"
    elif len(parts) == 1 and not re.fullmatch(JOINED, parts[0]):
        yield "not-verb-and-noun", "the name is a single word"


def check_description(spec: ToolSpec) -> Iterator[tuple[str, str]]:
    name, description = spec.name, spec.description
    text = fold(description)
    if PLACEHOLDER.fullmatch(description[:200]):
        yield "no-description", "there is no description"
        return
    said = word_stems(text)  # in a script without spaces, these are the only words to count
    if (len(said) < MIN_WORDS and len(words(text)) < MIN_WORDS) or len(
        set(said) - set(word_stems(name)) - VAGUE
    ) < MIN_NEW_WORDS:
        yield "thin-description", f"{description.strip()[:80]!r} is too thin"
        return
    if not USE_WHEN.search(fold(purpose(spec))):
        yield "no-use-when", "the description does not say when to use the tool"
    if not DO_NOT_USE.search(text):
        yield "no-do-not-use", "the description does not say when not to use the tool"


@lru_cache(maxsize=65536)
def is_verb(word: str) -> bool:
    return (
        word in VERBS
        or re.sub(r"^(un|re|de)", "", word) in VERBS
        or re.fullmatch(rf"\w{{3,}}(ize|ify)|getter|searcher|{JOINED}", word) is not None
    )


def _is_vague(parts: list[str]) -> bool:
    """`create_task` and `run_command` name a job, while `do_task`, `get_data` and `search` do not."""
    if not all(part in VAGUE or part in JOB_OF for part in parts):
        return False
    acts = any(part in JOB_OF or part in ("run", "execute", "exec", "invoke", "call") for part in parts)
    return not (acts and THINGS.intersection(parts))


def _opens_with_verb(description: str, parts: list[str]) -> bool:
    """Whether the description uses a word of the name as a verb: "Shuffles the queue"."""
    first = re.match(r"\W*(\w+) (?:an?|the|all|one|two|your|mot|cac)\b", fold(description[:80]))
    return first is not None and any(first[1] in (part, f"{part}s", f"{part}es") for part in parts)
