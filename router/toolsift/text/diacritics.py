"""Spells out Vietnamese typed in haste, which the encoder reads poorly: its diacritics and its abbreviations."""

import math
import re
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np

from toolsift.text.words import strip_diacritics

COUNTS = Path(__file__).parent.parent / "data" / "vietnamese.npz"
WORD = re.compile(r"\w+")

_DISCOUNT = 0.75
_BEAM = 3
_SELDOM = 0.05  # a word spelled without diacritics less often than this has probably lost them
_UNKNOWN_ODDS = -1.5  # a word seen in neither language is rarely a Vietnamese syllable
_LEAST_ODDS = 3.0
_USUALLY_ACCENTED = 0.75  # of the words of correct Vietnamese
_RESPELLING_PENALTY = 6.0  # on the log-probability of adding diacritics to a word, in text that has its usual share
# A word of its own: no part of an address, a code or an amount such as "50 k".
_FREE_WORD = re.compile(r"(?<![^\s(,])(?!(?<=\d )k\b)\w+(?=[.,?!:)]*(?:\s|$))")


@cache
def _odds() -> dict[str, float]:
    """Of each word being Vietnamese rather than another language, as a logarithm."""
    with np.load(COUNTS) as counts:
        return dict(zip(counts["words"].tolist(), counts["odds"].tolist(), strict=True))


@cache
def _abbreviations() -> dict[str, str]:
    with np.load(COUNTS) as counts:
        return dict(counts["abbreviations"].tolist())


def _is_vietnamese(words: list[str]) -> bool:
    odds = _odds()
    # Names have no vote, so that "Da Nang" does not turn an English sentence.
    voters = words[:1] + [word for word in words[1:] if not word.istitle()]
    return sum(odds.get(word.lower(), _UNKNOWN_ODDS) for word in voters if word.isalpha()) >= _LEAST_ODDS


class _Bigrams:
    """A Kneser-Ney model of syllable pairs. The empty string stands for anything that is not a syllable."""

    def __init__(self) -> None:
        with np.load(COUNTS) as counts:
            syllables, (first, second, seen) = counts["syllables"], counts["pairs"].T
        size = len(syllables)
        totals = np.bincount(first, seen, size) + 1
        self._syllables: list[str] = syllables.tolist()
        self._spellings: dict[str, list[int]] = defaultdict(list)
        for index, syllable in enumerate(self._syllables):
            for typed in {syllable, strip_diacritics(syllable)}:
                self._spellings[typed].append(index)
        self._alone = ((np.bincount(second, minlength=size) + 0.1) / len(seen)).tolist()
        self._leftover = ((np.bincount(first, minlength=size) * _DISCOUNT + 1) / totals).tolist()
        shares = (seen - _DISCOUNT) / totals[first]
        self._pairs = dict(zip(zip(first.tolist(), second.tolist(), strict=True), shares.tolist(), strict=True))
        uses = dict(zip(self._syllables, totals.tolist(), strict=True))
        self.seldom_plain = {
            typed
            for typed, spellings in self._spellings.items()
            if uses.get(typed, 0) < _SELDOM * sum(uses[self._syllables[spelling]] for spelling in spellings)
        }

    def likeliest(self, words: list[str], penalty: float) -> list[str]:
        paths: list[tuple[float, tuple[int, ...]]] = [(0.0, (0,))]
        for word in [*words, ""]:
            extended = []
            for spelling in self._spellings.get(word, [0]):
                score, path = max((score + self._log_prob(path[-1], spelling), path) for score, path in paths)
                extended.append((score - penalty * (self._syllables[spelling] != word), (*path, spelling)))
            paths = sorted(extended, reverse=True)[:_BEAM]
        return [self._syllables[spelling] for spelling in paths[0][1][1:-1]]

    def _log_prob(self, first: int, second: int) -> float:
        return math.log(self._pairs.get((first, second), 0.0) + self._leftover[first] * self._alone[second])


_bigrams = cache(_Bigrams)


def restore_diacritics(text: str) -> str:
    """Word by word. Words that have diacritics, and text that is not Vietnamese, come back as they were."""
    words = WORD.findall(text)
    if not _is_vietnamese(words):
        return text
    lower, bigrams = [word.lower() for word in words], _bigrams()
    care = min(1.0, sum(not word.isascii() for word in words) / len(words) / _USUALLY_ACCENTED)
    if care > 0.5 and bigrams.seldom_plain.isdisjoint(lower):
        return text
    syllables = iter(bigrams.likeliest(lower, care * _RESPELLING_PENALTY))

    def respell(match: re.Match[str]) -> str:
        word, syllable = match[0], next(syllables)
        if syllable.isascii() or not word.isascii() or (care and word.isupper()):
            return word
        return syllable.capitalize() if word[0].isupper() else syllable

    return WORD.sub(respell, text)


def expand_abbreviations(text: str) -> str:
    """Those of Vietnamese chat, such as "ko" and "stk". Text in another language comes back as it was."""
    words, full = WORD.findall(text), _abbreviations()
    if full.keys().isdisjoint(words) or not _is_vietnamese(words):
        return text
    return _FREE_WORD.sub(lambda word: full.get(word[0], word[0]), text)
