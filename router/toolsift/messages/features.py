"""What routing needs of a message's text, whatever the catalog."""

import re
from dataclasses import dataclass

from toolsift.encoders.protocol import Encoder
from toolsift.messages.smalltalk import Intent, read_intent
from toolsift.text.clauses import condense, split_clauses
from toolsift.text.diacritics import expand_abbreviations, restore_diacritics
from toolsift.text.words import Terms, terms, tidy
from toolsift_indexes import Vectors

# A plain word, such as "search", counts as a tool's name only where it is marked as one.
_NAME = re.compile(
    r"\b(?:\w+(?:[.\-]\w+)+|(?=\w*?(?:_|[a-z][A-Z0-9]))\w+"
    r"|(?<=`)\w+(?=`)|(?<=tool )\w+|(?<=công cụ )\w+|\w+(?=\(| tool\b))"
)


@dataclass(frozen=True, slots=True)
class MessageFeatures:
    vectors: Vectors
    """Of the whole, then of each clause."""
    terms: list[Terms]
    """Of each clause."""
    names: frozenset[str]
    """Words that may name a tool, in lower case."""
    intent: Intent


def read(text: str, encoder: Encoder) -> MessageFeatures:
    text = tidy(condense(text))
    clauses = split_clauses(expand_abbreviations(restore_diacritics(text)), drop_stopwords=encoder.tuned)
    vectors = encoder.embed_query(clauses)
    return MessageFeatures(
        vectors=vectors,
        terms=[terms(clause) for clause in clauses],
        names=frozenset(map(str.lower, _NAME.findall(text))),
        intent=read_intent(text, vectors[0] if encoder.tuned else None),
    )
