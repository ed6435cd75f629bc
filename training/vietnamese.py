"""Counts the syllable pairs with which diacritics are restored, and the words that tell Vietnamese from the rest."""

import math
import re
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
from corpus import WRITTEN, Example, read_rows

from toolsift.text.diacritics import WORD
from toolsift.text.words import strip_diacritics

SYLLABLE = re.compile(r"(?:ngh?|[cgknpt]h|tr|gi|qu|[bcdghklmnprstvx])?[aeiouy]{1,3}(?:ng|[cn]h|[cmnpt])?")
MOST_ODDS = 3.0


def is_fully_accented(text: str) -> bool:
    """As far as the share of accented syllables can tell."""
    syllables = [word for word in WORD.findall(text) if SYLLABLE.fullmatch(strip_diacritics(word))]
    return sum(not word.isascii() for word in syllables) > 0.6 * len(syllables)


def count_vietnamese(sources: dict[str, list[Example]], target: Path) -> None:
    examples = [example for source in sources.values() for example in source]
    rows = [{"lang": example.lang, "text": example.text} for example in examples] + read_rows(WRITTEN / "chat.jsonl")
    rows += [{"lang": "vi", "text": tool["vi"]} for tool in read_rows(WRITTEN / "tools.jsonl") if "vi" in tool]
    vietnamese = [row["text"].lower() for row in rows if row["lang"] == "vi" and not row["text"].isascii()]
    others = [row["text"].lower() for row in rows if row["lang"] != "vi"]

    pairs = Counter()
    for text in filter(is_fully_accented, vietnamese):
        words = [word if SYLLABLE.fullmatch(strip_diacritics(word)) else "" for word in WORD.findall(text)]
        pairs.update(pairwise(["", *words, ""]))
    syllables = {syllable: index for index, syllable in enumerate(sorted({first for first, _ in pairs}))}

    plain, foreign = (Counter(WORD.findall(strip_diacritics(" ".join(texts)))) for texts in (vietnamese, others))
    scale = foreign.total() / plain.total()
    common = sorted(
        word
        for word, n in (plain + foreign).items()
        if word.isascii() and word.isalpha() and len(word) < 10 and (plain[word] or n > 3)
    )
    odds = [math.log((plain[word] + 0.5) * scale / (foreign[word] + 0.5)) for word in common]
    abbreviations = {row["typed"]: row["full"] for row in read_rows(WRITTEN / "abbreviations.jsonl")}
    votes = {typed: MOST_ODDS / 2 for typed in abbreviations if not foreign[typed]}
    votes |= dict(zip(common, odds, strict=True))
    votes |= {word: MOST_ODDS for word in [*syllables, *abbreviations] if not word.isascii()}
    np.savez_compressed(
        target,
        syllables=np.array(list(syllables)),
        pairs=np.array([(syllables[a], syllables[b], n) for (a, b), n in sorted(pairs.items())], np.int32),
        words=np.array(list(votes)),
        odds=np.clip(list(votes.values()), -MOST_ODDS, MOST_ODDS).astype(np.float16),
        abbreviations=np.array(list(abbreviations.items())),
    )
