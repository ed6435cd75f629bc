"""Indexes of release 0.1's default model. They are never converted, so its replicas go on sharing them."""

import logging
from collections.abc import Callable, Collection, Mapping

from toolsift.encoders.rotation import from_first, to_first
from toolsift.storage.cache import VectorCache
from toolsift_indexes import CountKey, IndexInfo, Sum, VectorIndex, VectorIndexError, Vectors

logger = logging.getLogger("toolsift")


class RotatedIndex:
    """Stores in the first model's space what it is given in today's."""

    def __init__(self, index: VectorIndex) -> None:
        self._index = index

    def get(self, keys: Collection[str]) -> dict[str, Vectors]:
        return {key: from_first(vector) for key, vector in self._index.get(keys).items()}

    def put(self, vectors: Mapping[str, Vectors]) -> None:
        self._index.put({key: to_first(vector) for key, vector in vectors.items()})

    def keep_only(self, keys: Collection[str]) -> int:
        return self._index.keep_only(keys)

    def add_lessons(self, sums: Mapping[str, Sum], counts: Mapping[CountKey, int]) -> None:
        self._index.add_lessons(_rotated(sums, to_first), counts)

    def sums(self) -> dict[str, Sum]:
        return _rotated(self._index.sums(), from_first)

    def counts(self) -> dict[CountKey, int]:
        return self._index.counts()

    def clear_lessons(self, keys: Collection[str] | None = None) -> None:
        self._index.clear_lessons(keys)

    def revision(self) -> int:
        return self._index.revision()

    def describe(self) -> IndexInfo:
        return self._index.describe()


class ReembeddedIndex(RotatedIndex):
    """For today's model. Lessons have no text and must be rotated, but tools get new vectors beside the first ones."""

    def __init__(self, index: VectorIndex, model: str) -> None:
        super().__init__(index)
        self._prefix, self._cache = f"{model}/", VectorCache(model)

    def get(self, keys: Collection[str]) -> dict[str, Vectors]:
        stored = self._index.get([self._prefix + key for key in keys])
        found = {key.removeprefix(self._prefix): vector for key, vector in stored.items()}
        missing = [key for key in keys if key not in found]
        if missing and (cached := self._cache.get(list(self._index.get(missing)))):
            self.put(cached)
            found |= cached
        return found

    def put(self, vectors: Mapping[str, Vectors]) -> None:
        try:
            self._index.put({self._prefix + key: vector for key, vector in vectors.items()})
        except VectorIndexError as error:
            # The catalog that the index was built for must start with no write, as it did before the upgrade.
            if self._index.get(vectors).keys() != vectors.keys():
                raise
            logger.info("Keeping the new model's vectors in the cache. %s", error)
            self._cache.put(vectors)

    def keep_only(self, keys: Collection[str]) -> int:
        return self._index.keep_only([*keys, *(self._prefix + key for key in keys)])


def _rotated(sums: Mapping[str, Sum], rotate: Callable[[Vectors], Vectors]) -> dict[str, Sum]:
    return {key: Sum(rotate(total), terms) for key, (total, terms) in sums.items()}
