"""Find the pairs of tools that a model cannot tell apart."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cache, cached_property, lru_cache
from itertools import chain, islice

from toolsift.lint.parameters import listed
from toolsift.lint.words import JOB_OF, SYNONYMS, THINGS, USE_WHEN, VAGUE, VERBS, fold, words
from toolsift.text.words import stems, tidy
from toolsift.tools.spec import ToolSpec
from toolsift.tools.wording import purpose

NEAR = 0.75
NEIGHBOURS = 5
MAX_CANDIDATES = 30  # for one tool, by each likeness: a thousand copies must not make a million pairs

_SAME_AS = {term: same[0] for same in map(stems, SYNONYMS) for term in same}
_EMPTY_TERMS = {*stems(" ".join([*VAGUE - THINGS, *JOB_OF, "tool old legacy details"]))}
# Finer than JOB_OF: a model tells these from plain reading or updating.
_JOB_OF = JOB_OF | {"list": "list", "replace": "replace", "rename": "rename", "getter": "read", "info": "read"}
_JOB_OF |= dict.fromkeys(("search", "searcher", "query"), "search")


def check_look_alikes(specs: Sequence[ToolSpec]) -> Iterator[tuple[str, str, str]]:
    """Words propose pairs, and vectors confirm them. So only the suspects are embedded, and no pair is tried idly."""
    wordings = [_Wording(spec) for spec in specs]
    twins: defaultdict[str, list[str]] = defaultdict(list)
    for row, other in sorted(_near_pairs(specs, _suspects(wordings))):
        if not _told_apart(wordings[row], wordings[other]):
            twins[specs[row].name].append(specs[other].name)
    for name, others in twins.items():
        yield name, "look-alike", f"nothing says how it differs from {listed(others)}"


def _suspects(wordings: list["_Wording"]) -> dict[int, list[int]]:
    """By row, the rows that its words could be confused with."""
    same_text = _rows_by(wordings, lambda wording: [wording.text] if wording.text else [])
    same_sense = _rows_by(wordings, lambda wording: [wording.said] if wording.said else [])
    having = _rows_by(wordings, lambda wording: wording.headline)
    nameless = [row for row, wording in enumerate(wordings) if not wording.named]

    @cache
    def covering(named: frozenset[str]) -> list[int]:
        rarest = min((having[term] for term in named), key=len, default=nameless)
        return [row for row in rarest if named <= wordings[row].headline]

    suspects = {}
    for row, wording in enumerate(wordings):
        # Neither name has a word that the other's name and first sentence lack.
        same_name = (other for other in covering(wording.named) if wordings[other].named <= wording.headline)
        alike = chain(*(islice(rows, MAX_CANDIDATES) for rows in (same_sense[wording.said], same_name)))
        others = {other for other in alike if other != row and wording.may_do_as(wordings[other])}
        if others := (others | set(same_text[wording.text][:MAX_CANDIDATES])) - {row}:
            suspects[row] = sorted(others)
    return suspects


def _rows_by(wordings: list["_Wording"], keys: Callable[["_Wording"], Iterable[Hashable]]) -> dict[Hashable, list[int]]:
    rows = defaultdict(list)
    for row, wording in enumerate(wordings):
        for key in keys(wording):
            rows[key].append(row)
    return rows


def _near_pairs(specs: Sequence[ToolSpec], suspects: dict[int, list[int]]) -> set[tuple[int, int]]:
    if not suspects:
        return set()
    from toolsift.lint.retrieval import router_over  # slow to import

    position = {row: at for at, row in enumerate(sorted({*suspects, *chain(*suspects.values())}))}
    vectors = router_over([specs[row] for row in position]).vectors
    pairs = set()
    for row, others in suspects.items():
        cosines = (vectors[[position[other] for other in others]] @ vectors[position[row]]).tolist()
        nearest = sorted(zip(cosines, others, strict=True), reverse=True)[:NEIGHBOURS]
        pairs |= {(min(row, other), max(row, other)) for cosine, other in nearest if cosine >= NEAR}
    return pairs


class _Wording:
    def __init__(self, spec: ToolSpec) -> None:
        self.spec = spec
        self.purpose = purpose(spec)
        self.text = fold(self.purpose)
        self.named = _meanings(re.sub(r"[vV]?\d+$", "", spec.name).replace("_", " "))
        self.said = _meanings(self.purpose.lower())
        opening, *rest = re.split(r"\.\s", self.purpose.lower(), maxsplit=1)
        self.headline = self.named | (_meanings(opening) if rest else self.said)

    @cached_property
    def jobs(self) -> frozenset[str]:
        return _jobs(words(self.spec.name.rpartition("__")[2]), words(self.purpose[:30])[:2])

    @cached_property
    def excluded(self) -> frozenset[str]:
        return _meanings(self.spec.description.lower()) - self.said

    @cached_property
    def says_when(self) -> bool:
        return bool(USE_WHEN.search(self.text))

    def may_do_as(self, other: "_Wording") -> bool:
        """`create_event` is near `list_events`, harmlessly."""
        return not (self.jobs and other.jobs and self.jobs.isdisjoint(other.jobs))

    def mentions(self, other: "_Wording") -> bool:
        """Whether the description names the other tool, with or without the group that the loader added."""
        name = other.spec.name.rpartition("__")[2]
        if name not in self.spec.description:
            return False
        quoted = re.escape(name) if len(words(name)) > 1 else f"(?<=[`'\"]){re.escape(name)}"
        return name != self.spec.name.rpartition("__")[2] and bool(
            re.search(rf"(?<!\w){quoted}(?!\w)", self.spec.description)
        )


def _jobs(name: list[str], opening: list[str]) -> frozenset[str]:
    """What the name's verb does, helped by the description's first words."""
    verb = next((word for word in name if word in _JOB_OF), None)
    if verb is None:
        return _meanings(" ".join(VERBS.intersection(name)))
    if verb in ("get", "find") and (finer := {"list", "search"}.intersection(opening)):
        return frozenset(finer)
    return frozenset(["read", "search"] if verb in ("find", "lookup", "tim") else [_JOB_OF[verb]])


def _meanings(text: str) -> frozenset[str]:
    return frozenset(chain.from_iterable(map(_meanings_of_word, text.split())))


@lru_cache(maxsize=65536)
def _meanings_of_word(word: str) -> list[str]:
    return [_SAME_AS.get(term, term) for term in stems(tidy(word)) if term not in _EMPTY_TERMS]


def _told_apart(first: _Wording, second: _Wording) -> bool:
    for tool, other in ((first, second), (second, first)):
        if tool.mentions(other) or tool.excluded & (other.said | other.named):
            return True
    both_say_when = first.says_when and second.says_when
    return both_say_when and len(first.said ^ second.said) > len(first.said & second.said)
