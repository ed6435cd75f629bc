"""Puts back the diacritics of Vietnamese typed without them, which the encoder reads poorly."""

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
_UNKNOWN_ODDS = -1.5  # a word seen in neither language is rarely a Vietnamese syllable
_LEAST_ODDS = 3.0


@cache
def _odds() -> dict[str, float]:
    """Of each word being unaccented Vietnamese rather than English, as a logarithm."""
    with np.load(COUNTS) as counts:
        return dict(zip(counts["plain_words"].tolist(), counts["odds"].tolist(), strict=True))


class _Bigrams:
    """A Kneser-Ney model of syllable pairs. The empty string stands for anything that is not a syllable."""

    def __init__(self) -> None:
        with np.load(COUNTS) as counts:
            syllables, (first, second, seen) = counts["syllables"], counts["pairs"].T
        size = len(syllables)
        totals = np.bincount(first, seen, size) + 1
        self.spellings: dict[str, list[int]] = defaultdict(list)
        self.syllables: list[str] = syllables.tolist()
        for index, syllable in enumerate(self.syllables):
            self.spellings[strip_diacritics(syllable)].append(index)
        self._alone = ((np.bincount(second, minlength=size) + 0.1) / len(seen)).tolist()
        self._leftover = ((np.bincount(first, minlength=size) * _DISCOUNT + 1) / totals).tolist()
        shares = (seen - _DISCOUNT) / totals[first]
        self._pairs = dict(zip(zip(first.tolist(), second.tolist(), strict=True), shares.tolist(), strict=True))

    def likeliest(self, words: list[str]) -> list[str]:
        paths: list[tuple[float, tuple[int, ...]]] = [(0.0, (0,))]
        for word in [*words, ""]:
            paths = [
                max((score + self._log_chance(path[-1], spelling), (*path, spelling)) for score, path in paths)
                for spelling in self.spellings.get(word, [0])
            ]
            paths = sorted(paths, reverse=True)[:4]
        return [self.syllables[spelling] for spelling in paths[0][1][1:-1]]

    def _log_chance(self, first: int, second: int) -> float:
        return math.log(self._pairs.get((first, second), 0.0) + self._leftover[first] * self._alone[second])


_bigrams = cache(_Bigrams)


def restore_diacritics(text: str) -> str:
    """Text that has diacritics already, or is not Vietnamese, comes back as it was."""
    if strip_diacritics(text) != text:
        return text
    words, odds = WORD.findall(text), _odds()
    # Names have no vote, so that "Da Nang" does not turn an English sentence.
    voters = words[:1] + [word for word in words[1:] if not word.istitle()]
    if sum(odds.get(word.lower(), _UNKNOWN_ODDS) for word in voters if word.isalpha()) < _LEAST_ODDS:
        return text
    syllables = iter(_bigrams().likeliest([word.lower() for word in words]))

    def respell(word: re.Match[str]) -> str:
        syllable = next(syllables, "")
        if not syllable or syllable.isascii():
            return word[0]
        return syllable.capitalize() if word[0][0].isupper() else syllable

    return WORD.sub(respell, text)
