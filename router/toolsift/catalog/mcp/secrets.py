"""Keep what a config gives to a server out of errors and logs, even where the server repeats it."""

import logging
import os
import re
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TextIO
from urllib.parse import quote, unquote

HIDDEN = "<hidden>"
_SHORTEST = 4
_TELLING_LABEL = re.compile(r"(?i)key|token|secret|pass|pwd|auth|cred|cookie|header")
_HARMLESS = re.compile(r"[@a-z/._-]+((@|==)[\d.]+|@latest)?|\d{1,5}")  # a word, a flag, a package or a port
_URL = re.compile(r"\w+://[^\s'\"]+")
_SDK_LOGGERS = ("httpx2", "client", *(f"mcp.client.{name}" for name in ("sse", "stdio", "streamable_http", "session")))


class Secrets:
    """Gathered while a server's entry is filled in."""

    def __init__(self) -> None:
        self._values: frozenset[str] = frozenset()

    def add(self, value: str) -> None:
        """The value and its parts: the token after `Bearer`, the password in a URL, each line of a key."""
        if os.path.exists(value):  # noqa: PTH110 - pathlib's raises on a name that is too long
            return  # errors about files make no sense without their paths
        labelled = re.findall(r"(?:[?&][\w.-]+=|://[^:/]*:|^(?:Bearer|Basic|token) )([^@&#\s]+)", value)
        parts = [part for part in re.split(r"[\s\"',:;/?&=@{}]+", value) if len(part) > 7]
        found = [value.strip(), *labelled, *(part for part in parts if not _HARMLESS.fullmatch(part))]
        spellings = {spelling for text in found for spelling in (text, unquote(text), quote(text, safe=""))}
        self._values |= {spelling for spelling in spellings if len(spelling) >= _SHORTEST}

    def add_setting(self, label: str, value: str) -> None:
        if _TELLING_LABEL.search(label) or not _HARMLESS.fullmatch(value):
            self.add(value)

    def add_arguments(self, arguments: Sequence[str]) -> None:
        for before, argument in zip(["", *arguments], arguments, strict=False):
            if assignment := re.fullmatch(r"([\w-]+)=([^=].*)", argument, re.DOTALL):
                self.add_setting(*assignment.groups())
            elif not argument.startswith("--"):
                self.add_setting(before if before.startswith("-") else "", argument)

    def hide(self, text: str) -> str:
        for value in sorted(self._values, key=len, reverse=True):
            text = text.replace(value, HIDDEN)
        return re.sub(r"(?<=Bearer )[\w.~+/-]{16,}=*", HIDDEN, text)  # an OAuth token is in no config

    def hide_with_urls(self, text: str) -> str:
        return self.hide(_URL.sub("<url>", text))

    @contextmanager
    def hidden_from_logs(self) -> Iterator[None]:
        """The SDK logs URLs, and whatever a server sends that it cannot parse."""

        def rewrite(record: logging.LogRecord) -> bool:
            cause = f" ({record.exc_info[0].__name__})" if record.exc_info and record.exc_info[0] else ""
            record.msg, record.args, record.exc_info = self.hide(record.getMessage()) + cause, None, None
            return True

        for name in _SDK_LOGGERS:
            logging.getLogger(name).addFilter(rewrite)
        try:
            yield
        finally:
            for name in _SDK_LOGGERS:
                logging.getLogger(name).removeFilter(rewrite)

    @contextmanager
    def child_stderr(self) -> Iterator[TextIO]:
        """A file for a child process to write to. Its lines go on to our stderr, less the secrets."""
        source, sink = os.pipe()

        def copy() -> None:
            with os.fdopen(source, encoding="utf-8", errors="replace") as lines:
                for line in lines:
                    with suppress(OSError, ValueError):  # keep reading, or the child would block
                        print(self.hide(line), end="", file=sys.stderr, flush=True)

        copier = threading.Thread(target=copy, daemon=True)
        copier.start()
        try:
            with os.fdopen(sink, "w") as file:
                yield file
        finally:
            copier.join(0.2)  # for its last words; a grandchild may hold the pipe open
