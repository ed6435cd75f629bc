"""Text to token ids, by whichever of a model's two tokenizer files was compiled in."""

from collections.abc import Callable
from typing import NamedTuple


class Tokenizer(NamedTuple):
    start: int
    end: int
    encode: Callable[[str], list[int]]


def from_json(content: bytes) -> Tokenizer:
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_buffer(content)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    start, end = tokenizer.encode("").ids
    return Tokenizer(start, end, lambda text: tokenizer.encode(text, add_special_tokens=False).ids)


def from_sentencepiece(content: bytes) -> Tokenizer:
    """XLM-R's vocabulary takes a quarter of the memory this way. Its ids are one higher, and 3 for the unknown."""
    import sentencepiece

    pieces = sentencepiece.SentencePieceProcessor(model_proto=content)
    return Tokenizer(0, 2, lambda text: [piece + 1 if piece else 3 for piece in pieces.encode(text)])


READERS = {"sentencepiece.bpe.model": from_sentencepiece, "tokenizer.json": from_json}
