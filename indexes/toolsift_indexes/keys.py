"""The keys of lessons as a database's text, which holds no NUL and no lone surrogate."""

import json
import re
from collections.abc import Iterable, Mapping

from toolsift_indexes.protocol import CountKey

_MARK = "\x1bjson:"
_UNSTORABLE = re.compile(f"^{_MARK}|[\0\ud800-\udfff]")


def escape(key: str) -> str:
    return _MARK + json.dumps(key) if _UNSTORABLE.search(key) else key


def unescape(text: str) -> str:
    return json.loads(text.removeprefix(_MARK)) if text.startswith(_MARK) else text


def count_rows(counts: Mapping[CountKey, int]) -> list[tuple[str | int, ...]]:
    return [(*map(escape, key), int(times)) for key, times in counts.items()]


def counts_in(rows: Iterable[tuple[str, str, str, int]]) -> dict[CountKey, int]:
    return {(unescape(kind), unescape(earlier), unescape(key)): times for kind, earlier, key, times in rows}
