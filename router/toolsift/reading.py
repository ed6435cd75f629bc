"""What routing needs of a message's text, whatever the catalog."""

import re
from dataclasses import dataclass

import numpy as np

from toolsift.encoders.protocol import Encoder
from toolsift.keywords import Terms
from toolsift.text.clauses import condense, split_clauses
from toolsift.text.words import terms, tidy
from toolsift_indexes import Vectors

_IDENTIFIER = re.compile(r"\w+(?:[.\-&]\w+)*")


@dataclass(frozen=True, slots=True)
class Reading:
    vectors: Vectors
    """Of the whole, then of each clause."""
    terms: list[Terms]
    """Of each clause."""
    identifiers: frozenset[str]
    small_talk: float


def read(text: str, encoder: Encoder) -> Reading:
    text = tidy(condense(text))
    clauses = split_clauses(text, terse=encoder.tuned)
    vectors = encoder.embed_query(clauses)
    chat = float(text.lower().strip(" !.") in ("", "hi", "hello", "xin chào", "thanks", "thank you", "cảm ơn"))
    return Reading(vectors, [np.unique(terms(c)) for c in clauses], frozenset(_IDENTIFIER.findall(text)), chat)
