"""A message as clauses, each of which may ask for something."""

import re
from collections import Counter

from toolsift.text.words import without_stopwords

_MAX_CLAUSES = 32
_SHORTEST = 8  # characters: a shorter fragment stays with its neighbour
_LEFT_WHOLE = 4  # words
_ROOMY = 7  # words: a text with more than this, stopwords aside, can spare its padding too
_PADDING = frozenset(
    """in to on from into my our what what's how know looking interested trying hi hello hey thanks thank information
    details possible able currently specifically particularly additionally regarding related assist assistance more
    other all been let let's get so well way something anything""".split()  # noqa: SIM905
)
_MAX_CHARACTERS = 2000
_PIECE = 200
_SENTENCE = re.compile(rf"\S.{{0,{_PIECE}}}?(?:[.?!](?=\s)|[。？！]|$)|\S.{{0,{_PIECE}}}(?=\s)|\S{{1,{_PIECE}}}", re.M)
_BREAK = re.compile(
    r"(?<=[.?!;,])\s+|(?<=[。？！，、])|\n+"
    r"|\s+(?=(?:and|then|also|plus|as well as|và|rồi|xong|sau đó|với lại|tiện|nhân tiện|그리고)\s)",
    re.IGNORECASE,
)
_LETTERS = re.compile(r"[^\W\d_]{2,}")


def condense(text: str, room: int = _MAX_CHARACTERS) -> str:
    """Of a very long text, the opening, the ending, and the sentences least like the rest: its likely point."""
    if len(text) <= _MAX_CHARACTERS:
        return text
    sentences = list(dict.fromkeys(_SENTENCE.findall(text)))
    words = [set(_LETTERS.findall(sentence.lower())) for sentence in sentences]
    counts = Counter(word for sentence in words for word in sentence)
    novelty = [sum(1 / counts[word] for word in sentence) / (len(sentence) + 4) for sentence in words]
    order = range(len(sentences))
    kept = set()
    for index in [*order[:2], *order[-2:], *sorted(order, key=novelty.__getitem__, reverse=True)]:
        if index not in kept and len(sentences[index]) <= room:
            kept.add(index)
            room -= len(sentences[index])
    return "\n".join(sentences[index] for index in sorted(kept))


def split_clauses(text: str, *, drop_stopwords: bool) -> list[str]:
    """Never empty. `drop_stopwords` is ignored in a text so short that they are its meaning."""
    drop_stopwords = drop_stopwords and len(text.split()) > _LEFT_WHOLE
    shortest = max(_SHORTEST, len(text) // _MAX_CLAUSES)
    clauses: list[str] = []
    for piece in _BREAK.split(text):
        words = without_stopwords(piece) if drop_stopwords else piece
        if clauses and (len(words) < _SHORTEST or len(clauses[-1]) < shortest):
            clauses[-1] = f"{clauses[-1]} {words}".strip()
        else:
            clauses.append(words)
    if drop_stopwords and sum(clause.count(" ") + 1 for clause in clauses) > _ROOMY:
        return [" ".join([w for w in clause.split() if w.lower() not in _PADDING]) or clause for clause in clauses]
    return clauses if clauses[0] else [text]
