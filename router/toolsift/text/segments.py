"""A message cut wherever a request could begin or end: at lines, sentences, labels, tags and JSON values."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_TAG = r"</?[^\W\d][\w:.-]{0,40}(?: [^<>\n]{0,200})?>"
_ESCAPED = r'(?:[^"\\\n]|\\.)*+'
JSON_STRING = re.compile(rf'"(?P<value>{_ESCAPED})"?')
_IN_JSON = re.compile(rf'(?P<label>"{_ESCAPED}"\s*:)|{JSON_STRING.pattern}|[^"\s][^"]*')
_HOLDS_JSON = re.compile(r'(?:^|[{,])\s*"[^"\n]{1,60}"\s*:')
_TAGS = re.compile(f"({_TAG})")
_LABEL = re.compile(r"\s*(\[[^\[\]]{1,80}\]:?|\([^()]{1,80}\)|<@\w+>|[^:.?!\"]{1,48}:\**(?=\s)|\w{1,24}=)\s*(?=\S)")
_SENTENCE = re.compile(r"\S.*?(?:(?<=[^\s\d]{2})[.?!]+[\"')]?(?=\s)|[。？！]|(?=\s[\[(|])|[\])](?=\s+[A-Z])|$)")
_MOST_LABELS = 3


class Segment(NamedTuple):
    text: str
    kind: str
    """`text`, `label`, `tag`, or `value` for a sentence of a JSON string, which keeps its escapes."""
    line: int
    paragraph: int
    label: str
    """The label or key before it on its line."""
    enclosing: str
    """The innermost open tag, or code fence."""
    indented: bool


def split_segments(text: str) -> list[Segment]:
    segments = []
    closed = set(re.findall(r"</([\w:.-]+)>", text))  # a tag that never closes encloses nothing
    enclosing, paragraph = [""], 0
    for number, line in enumerate(text.splitlines()):
        paragraph += not line.strip()
        if line.lstrip().startswith(("```", '"""')) and len(line.split()) == 1:
            enclosing = enclosing[:-1] if enclosing[-1] == "```" else [*enclosing, "```"]
        label = ""
        for kind, piece in _pieces(line):
            name = piece.strip("</>").partition(" ")[0] if kind == "tag" else ""
            if name in closed and piece[1] != "/":
                enclosing.append(name)
            segments.append(Segment(piece, kind, number, paragraph, label, enclosing[-1], line[0].isspace()))
            if name and name == enclosing[-1] and piece[1] == "/":
                enclosing.pop()
            if kind == "label":
                label = piece
    return segments


def _pieces(line: str) -> Iterator[tuple[str, str]]:
    if not _HOLDS_JSON.search(line):
        for at, part in enumerate(_TAGS.split(line)):
            yield from [("tag", part)] if at % 2 else _prose(part)
        return
    for match in _IN_JSON.finditer(line):
        if match["value"] is not None:
            yield from (("value", sentence) for sentence in _SENTENCE.findall(match["value"]))
        elif match["label"]:
            yield "label", match[0]
        elif match[0].strip(", "):
            yield from _prose(match[0])


def _prose(text: str) -> Iterator[tuple[str, str]]:
    for sentence in _SENTENCE.findall(text.rstrip()):
        start = 0
        for _ in range(_MOST_LABELS):
            if label := _LABEL.match(sentence, start):
                yield "label", label[1]
                start = label.end()
        yield "text", sentence[start:]
