"""Words as the keyword index and the encoder see them."""

import re
import unicodedata
import zlib
from functools import lru_cache

import Stemmer

from toolsift.runtime.locks import Lock

Terms = bytes
"""Packed 32-bit hashes."""

STOPWORDS = frozenset(
    """a an the this that these those some any also just really very so and or but of as with by at for
    i i'm i've i'd i'll me we we're us you you're your it it's its they them their there that's
    am is are was were be been being do does did have has had can could would will shall should may might
    please kindly want wants need needs help tell give provide provides provided given specific specified
    which if about using use used allows based such like endpoint api function""".split()  # noqa: SIM905
)

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai, Lao, kana, Han, Hangul
_WORD = re.compile(rf"[{_UNSPACED}]+|[^\W_{_UNSPACED}]+")
_CHUNK = re.compile(r"[^\s!-/:-@\[-`{-~]{1,64}")  # up to ASCII punctuation; bounded, because chunks are cached
_IS_UNSPACED = re.compile(rf"[{_UNSPACED}]").match
_CASE_CHANGE = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_UNACCENTED = {
    code: unicodedata.normalize("NFD", chr(code))[0] for code in (*range(0xC0, 0x250), *range(0x1E00, 0x1F00))
} | {ord("đ"): "d", ord("Đ"): "D"}

_stemmer = Stemmer.Stemmer("english", 0)
_stemmer_lock = Lock()  # a stemmer keeps state


def tidy(text: str) -> str:
    """Composed Unicode, less the lone surrogates that JSON allows and tokenizers refuse."""
    return text if text.isascii() else unicodedata.normalize("NFKC", text.encode(errors="replace").decode())


def strip_diacritics(text: str) -> str:
    return text if text.isascii() else text.translate(_UNACCENTED)


def split_name(name: str) -> str:
    """`getUserID` and `get_user.id` both become "get user id"."""
    return " ".join(_WORD.findall(_CASE_CHANGE.sub(" ", name))).lower()


def without_stopwords(text: str) -> str:
    """The encoder's time goes by the token, and English stopwords are two tokens in five."""
    return " ".join(filter(None, map(_unless_stopword, text.replace("’", "'").split())))


@lru_cache(maxsize=16384)
def _unless_stopword(chunk: str) -> str:
    word = chunk.strip(",.?!:;\"'`*()")
    return "" if word.lower() in STOPWORDS and word != "US" else word


def stems(text: str) -> list[str]:
    """Without stopwords or diacritics. Scripts that have no spaces give pairs of characters."""
    found = []
    for word in split_name(text).split():
        if _IS_UNSPACED(word):
            found += [word[start : start + 2] for start in range(max(1, len(word) - 1))]
        elif word not in STOPWORDS:
            with _stemmer_lock:
                found.append(_stemmer.stemWord(strip_diacritics(word)))
    return found


@lru_cache(maxsize=65536)
def _terms_of(chunk: str) -> bytes:
    return b"".join([zlib.crc32(stem.encode()).to_bytes(4, "little") for stem in stems(chunk)])


def terms(text: str) -> Terms:
    """The stems as packed 32-bit hashes, which a large catalog can afford to keep."""
    return b"".join(map(_terms_of, _CHUNK.findall(text)))
