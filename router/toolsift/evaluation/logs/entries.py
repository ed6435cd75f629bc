"""The conversations in one log file, whatever its format."""

from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cachetools import LRUCache

from toolsift.catalog.files import WORKBOOKS, YAML, suffix
from toolsift.evaluation.logs.bodies import as_chat, from_body, holds_messages, is_message
from toolsift.evaluation.logs.run import LogError, Logged
from toolsift.evaluation.logs.spans import from_spans, is_telemetry
from toolsift.evaluation.logs.transcripts import Transcripts, is_transcript_line
from toolsift.evaluation.logs.values import END_OF_LIST, ValueTooLargeError, read_values
from toolsift.evaluation.rows import is_labelled
from toolsift.integrations.record import is_record, read_runs
from toolsift.integrations.values import dumps, field

_SNIFFED_VALUES = 50
_HELD_CHARACTERS = 32 * 2**20
_MALFORMED = (AttributeError, KeyError, TypeError, ValueError, RecursionError)


def is_log(path: Path) -> bool:
    """As opposed to labelled turns or a catalog, by the first value that tells."""
    if not path.is_file() or suffix(path) in {".csv", ".tsv", *YAML, *WORKBOOKS}:
        return False
    try:
        for _, value in islice(read_values(path), _SNIFFED_VALUES):
            if is_labelled(value):
                return False
            known = _is_record_line(value) or is_transcript_line(value) or is_telemetry(value) or is_message(value)
            if known or holds_messages(value):
                return True
    except ValueTooLargeError:
        return suffix(path) != ".json"  # which may be a large catalog
    except LogError:  # another reader will say what is wrong
        pass
    return False


def read_entries(path: Path, on_bytes: Callable[[int], object], on_skip: Callable[[str], object]) -> Iterator[Logged]:
    """`on_skip` gets the place of each line that cannot be read."""
    if any(_is_record_line(value) for _, value in islice(read_values(path), 2)):
        left = path.stat().st_size
        for entry in _record_entries(path):  # its reader seeks, so the text read stands for the bytes
            size = min(left, sum(len(message["content"]) for message in entry.messages))
            left -= size
            on_bytes(size)
            yield entry
        on_bytes(left)
        return
    held: LRUCache[str, Logged] = LRUCache(_HELD_CHARACTERS, _size)
    for entry in _entries(path, on_bytes, on_skip):
        if entry.continues and (earlier := held.get(entry.continues)):
            new = [message for message in entry.messages if message["role"] != "system"]
            entry = entry._replace(messages=[*earlier.messages, *new])
        if entry.key:
            held[entry.key] = entry._replace(tools=())
        yield entry


def _entries(path: Path, on_bytes: Callable[[int], object], on_skip: Callable[[str], object]) -> Iterator[Logged]:
    transcripts = Transcripts()
    loose: list[Any] = []  # a file, or a list, that is one conversation
    for line, value in read_values(path, on_bytes):
        source = f"{path}:{line}"
        try:
            if value is END_OF_LIST:
                yield from [Logged(as_chat(loose), source)] if loose else ()
                loose = []
            elif is_transcript_line(value):
                yield from transcripts.add(value, source)
            elif is_telemetry(value):
                yield from from_spans(value, source)
            elif entry := from_body(value, source):
                yield entry
            elif is_message(value):
                loose += as_chat([value])
            else:
                on_skip(source)
        except _MALFORMED:
            on_skip(source)
    yield from transcripts.close()
    if loose:
        yield Logged(as_chat(loose), str(path))


def _record_entries(path: Path) -> Iterator[Logged]:
    with TemporaryDirectory() as folder:
        plain = path
        if not is_record(path):  # compressed or saved again, and the record's reader seeks
            plain = Path(folder, "record.jsonl")
            with plain.open("wb") as file:
                file.writelines(dumps(value) + b"\n" for _, value in read_values(path) if _is_record_line(value))
        try:
            for number, run in enumerate(read_runs(plain), 1):
                yield Logged(run.messages, f"{path}, run {number}", run.tools)
        except (KeyError, TypeError, ValueError) as error:
            raise LogError(f"{path} is a record, but a line of it has been altered.") from error


def _is_record_line(value: Any) -> bool:
    return field(value, "toolsift_record") is not None


def _size(entry: Logged) -> int:
    return min(_HELD_CHARACTERS, sum(1000 + len(message["content"]) for message in entry.messages))
