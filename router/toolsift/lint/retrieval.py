"""Checks that need the index. Each yields (tool name, rule, message)."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

import numpy as np

from toolsift.lint.parameters import listed
from toolsift.lint.words import JOB_OF, SYNONYMS, THINGS, USE_WHEN, VAGUE, VERBS, fold, words
from toolsift.router import ToolRouter
from toolsift.text.words import stems, tidy
from toolsift.tools.spec import ToolSpec
from toolsift.tools.wording import purpose

NEAR = 0.75
NEIGHBOURS = 6
BLOCK = 256
EXAMPLE_RANK = 5

_SAME_AS = {term: same[0] for same in map(stems, SYNONYMS) for term in same}
_EMPTY_TERMS = {*stems(" ".join([*VAGUE - THINGS, *JOB_OF, "tool old legacy details"]))}
# Finer than JOB_OF: a model tells these from plain reading or updating.
_JOB_OF = JOB_OF | {"list": "list", "replace": "replace", "rename": "rename", "getter": "read", "info": "read"}
_JOB_OF |= dict.fromkeys(("search", "searcher", "query"), "search")


def check_examples(router: ToolRouter, specs: list[ToolSpec]) -> Iterator[tuple[str, str, str]]:
    rank = max(1, min(EXAMPLE_RANK, len(router.specs) // 2))
    for spec in specs:
        for example in spec.examples:
            found = [hit.name for hit in router.search(example, rank)]
            if spec.name not in found:
                yield spec.name, "example-not-retrieved", f"{example[:80]!r} finds {listed(found)} instead"


def check_look_alikes(router: ToolRouter) -> Iterator[tuple[str, str, str]]:
    """The index proposes pairs, and their words decide: `create_event` is near `list_events`, harmlessly."""
    wording = cache(lambda row: _Wording(router.specs[row]))
    twins: defaultdict[str, list[str]] = defaultdict(list)
    for row, other in sorted(_near_pairs(router)):
        first, second = wording(row), wording(other)
        if _confusable(first, second) and not _told_apart(first, second):
            twins[first.spec.name].append(second.spec.name)
    for name, others in twins.items():
        yield name, "look-alike", f"nothing says how it differs from {listed(others)}"


def _near_pairs(router: ToolRouter) -> set[tuple[int, int]]:
    vectors = router.vectors
    pairs = set()
    for start in range(0, len(vectors), BLOCK):
        for row, scores in enumerate(vectors[start : start + BLOCK] @ vectors.T, start):
            near = np.flatnonzero(scores >= NEAR)
            for other in near[np.argsort(-scores[near], kind="stable")[:NEIGHBOURS]].tolist():
                if other != row:
                    pairs.add((min(row, other), max(row, other)))
    return pairs


class _Wording:
    def __init__(self, spec: ToolSpec) -> None:
        self.spec = spec
        self.purpose = purpose(spec)
        self.jobs = _jobs(words(spec.name.rpartition("__")[2]), words(self.purpose[:30])[:2])
        self.named = _meanings(re.sub(r"[vV]?\d+$", "", spec.name))
        self.said = _meanings(self.purpose.lower())
        self.opening = _meanings(re.split(r"\.\s", self.purpose.lower(), maxsplit=1)[0])
        self.excluded = _meanings(spec.description.lower()) - self.said

    def mentions(self, other: "_Wording") -> bool:
        """Whether the description names the other tool, with or without the group that the loader added."""
        name = other.spec.name.rpartition("__")[2]
        quoted = re.escape(name) if len(words(name)) > 1 else f"(?<=[`'\"]){re.escape(name)}"
        return name != self.spec.name.rpartition("__")[2] and bool(
            re.search(rf"(?<!\w){quoted}(?!\w)", self.spec.description)
        )


def _jobs(name: list[str], opening: list[str]) -> set[str]:
    """What the name's verb does, helped by the description's first words."""
    verb = next((word for word in name if word in _JOB_OF), None)
    if verb is None:
        return _meanings(" ".join(VERBS.intersection(name)))
    if verb in ("get", "find") and (finer := {"list", "search"}.intersection(opening)):
        return finer
    return {"read", "search"} if verb in ("find", "lookup", "tim") else {_JOB_OF[verb]}


def _meanings(text: str) -> set[str]:
    return {_SAME_AS.get(term, term) for term in stems(tidy(text)) if term not in _EMPTY_TERMS}


def _confusable(first: _Wording, second: _Wording) -> bool:
    if first.purpose and fold(first.purpose) == fold(second.purpose):
        return True
    if first.jobs and second.jobs and first.jobs.isdisjoint(second.jobs):
        return False
    if first.said and first.said == second.said:
        return True
    # Neither name has a word that the other's name and first sentence lack.
    return first.named <= second.named | second.opening and second.named <= first.named | first.opening


def _told_apart(first: _Wording, second: _Wording) -> bool:
    for tool, other in ((first, second), (second, first)):
        if tool.mentions(other) or tool.excluded & (other.said | other.named):
            return True
    both_say_when = all(USE_WHEN.search(fold(tool.purpose)) for tool in (first, second))
    return both_say_when and len(first.said ^ second.said) > len(first.said & second.said)
