"""Finds the request in a message that a client has wrapped in context. A small trained model judges each segment."""

import json
import re
import zlib
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from toolsift.text.clauses import condense
from toolsift.text.segments import JSON_STRING, Segment, split_segments
from toolsift.text.words import strip_diacritics, tidy
from toolsift_indexes import Vectors

FINDER = Path(__file__).parent.parent / "data" / "request.npz"
BUCKETS = 16384

_SHORT = 200  # characters: one line of prose this long is all request
_MARKUP = re.compile(r"[\n\r<{\[|=]|:\s|^\(|\)$")
_LONGEST = 16_000  # characters: of a longer message the model reads both edges, and the point of the middle
_EDGE = 6000
_SLIGHT = 0.15  # context this small beside the request does no harm, and is more likely a mistake
_MOST_TOKENS = 48  # of a segment
_TOKEN = re.compile(r"[^\W\d_]{1,20}|\d+|\S")
_ESCAPES = re.compile(r'(?:\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt]))+')


class Parts(NamedTuple):
    request: str
    """What the user asks. It is empty if the message is all context."""
    context: str


def split_request(text: str) -> Parts:
    """A message in which no context is found comes back as it was."""
    if len(text) <= _SHORT and not _MARKUP.search(text):
        return Parts(text, "")
    segments = readable_segments(text)
    if len(segments) < 2:
        return Parts(text, "")
    weights = _weights()
    kept = choose(request_logits(segments, weights), float(weights["threshold"])).tolist()
    request = [segment for segment, keep in zip(segments, kept, strict=True) if keep]
    context = [segment for segment, keep in zip(segments, kept, strict=True) if not keep]
    parts = Parts(_joined(request), _joined(context))
    return parts if len(parts.context) > _SLIGHT * len(parts.request) else Parts(text, "")


def readable_segments(text: str) -> list[Segment]:
    return [
        segment._replace(text=_unescaped(segment.text)) if segment.kind == "value" else segment
        for segment in split_segments(_shortened(text))
    ]


def _shortened(text: str) -> str:
    if len(text) > _LONGEST and text.lstrip().startswith(("{", "[")):  # a cut inside a string would unpair the quotes
        text = JSON_STRING.sub(lambda string: '"' + condense(string["value"]).replace("\n", " ") + '"', text)
    if len(text) <= _LONGEST:
        return text
    start = text.rfind("\n", 0, _EDGE) + 1 or _EDGE
    end = text.find("\n", -_EDGE) + 1 or -_EDGE
    return f"{text[:start]}{condense(text[start:end])}\n{text[end:]}"


def _unescaped(value: str) -> str:
    return _ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), value)


def _joined(segments: Sequence[Segment]) -> str:
    lines = groupby(segments, lambda segment: segment.line)
    return "\n".join(" ".join(segment.text for segment in line) for _, line in lines)


def choose(logits: Vectors, threshold: float) -> npt.NDArray[np.bool_]:
    """Doubt keeps a segment. Where nothing is plainly the request, the bar drops with the likeliest segment."""
    return logits > threshold + min(0.0, max(float(logits.max()), 2 * threshold))


@lru_cache(maxsize=32768)
def _bucket(feature: str) -> int:
    return zlib.crc32(feature.encode()) % BUCKETS


def _tokens(text: str) -> list[str]:
    tokens = _TOKEN.findall(strip_diacritics(tidy(text[:400]).lower()))[:_MOST_TOKENS]
    return ["0" if token.isdigit() else token for token in tokens] or [""]


def word_features(segment: Segment) -> list[int]:
    tokens = _tokens(segment.text)
    found = [*tokens, f"first {tokens[0]}", f"opening {tokens[:2]}", f"closing {tokens[-2:]}"]
    found += [f"ending {token[-2:]}" for token in tokens[:4]]  # tells a statement from a command
    for place, text in (("label", segment.label), ("inside", segment.enclosing)):
        if text:
            found += [f"{place} {token}" for token in _tokens(text)[:6]]
    return list(map(_bucket, found))


def shape_features(segments: Sequence[Segment]) -> list[list[int]]:
    """As many for each segment, and none that depends on a word."""
    shapes = []
    for at, segment in enumerate(segments):
        before, after = segments[max(at - 1, 0)], segments[min(at + 1, len(segments) - 1)]
        shape = (
            f"kind {segment.kind} {bool(segment.label)} {bool(segment.enclosing)}",
            f"length {segment.text.count(' ').bit_length()} {segment.indented}",
            f"starts {_character_class(segment.text[:1])} {segment.text.isupper()}",
            f"ends {_character_class(segment.text[-1:])}",
            f"before {at == 0} {before.line == segment.line} {before.paragraph == segment.paragraph}",
            f"after {after is segment} {after.line == segment.line} {after.paragraph == segment.paragraph}",
        )
        shapes.append(list(map(_bucket, shape)))
    return shapes


def _character_class(character: str) -> str:
    return (
        "A" if character.isupper() else "a" if character.isalpha() else "0" if character.isalnum() else ascii(character)
    )


def paragraph_starts(segments: Sequence[Segment]) -> list[int]:
    """For each segment, the position of its paragraph's first."""
    starts: dict[int, int] = {}
    return [starts.setdefault(segment.paragraph, at) for at, segment in enumerate(segments)]


def request_logits(segments: Sequence[Segment], weights: Mapping[str, Vectors]) -> Vectors:
    """Each segment is read alone, then beside its neighbours, its paragraph, and all that precedes and follows it."""
    words = [word_features(segment) for segment in segments]
    sizes = np.array([len(found) for found in words])
    table = weights["table"]
    sums = np.add.reduceat(table[np.concatenate(words)], sizes.cumsum() - sizes)
    alone = np.maximum(sums / np.sqrt(sizes, dtype=np.float32)[:, None] + table[shape_features(segments)].sum(1), 0)

    edge = np.zeros_like(alone[:1])
    previous, following = np.concatenate([edge, alone[:-1]]), np.concatenate([alone[1:], edge])
    starts = np.array(paragraph_starts(segments))
    firsts, paragraphs, counts = np.unique(starts, return_inverse=True, return_counts=True)
    paragraph = (np.add.reduceat(alone, firsts) / counts[:, None].astype(np.float32))[paragraphs]
    earlier, later = np.maximum.accumulate(previous), np.maximum.accumulate(following[::-1])[::-1]
    views = np.concatenate([alone, previous, following, alone[starts], paragraph, earlier, later], axis=1)
    hidden = np.maximum(np.vecdot(views[:, None], weights["hidden"]) + weights["hidden_bias"], 0)
    logits: Vectors = np.vecdot(hidden, weights["output"]) + weights["output_bias"]
    return logits


@cache
def _weights() -> dict[str, Vectors]:
    with np.load(FINDER) as weights:
        return {name: weight.astype(np.float32) for name, weight in weights.items()}
