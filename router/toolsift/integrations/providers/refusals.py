"""The features that a provider has refused for a model, so that only one request pays to find out."""

from cachetools import TTLCache

from toolsift.runtime.locks import Lock

_REMEMBERED = 1000
_SECONDS = 24 * 3600


class Refusals:
    def __init__(self) -> None:
        self._refused: TTLCache[tuple[str, int], bool] = TTLCache(_REMEMBERED, _SECONDS)
        self._lock = Lock()

    def add(self, feature: str, model: str) -> None:
        with self._lock:
            self._refused[feature, hash(model)] = True  # a caller's model name can be of any length

    def has(self, feature: str, model: str) -> bool:
        with self._lock:
            return (feature, hash(model)) in self._refused
