"""Failures that routing works around. Each is counted, and an outage is logged once."""

import logging
from collections import Counter

logger = logging.getLogger("toolsift")


class Faults:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._down: set[str] = set()

    def report(self, part: str, consequence: str, error: Exception) -> None:
        self.counts[part] += 1
        if part not in self._down:
            self._down.add(part)
            logger.warning("%s %s", consequence, error)

    def recovered(self, part: str) -> None:
        self._down.discard(part)
