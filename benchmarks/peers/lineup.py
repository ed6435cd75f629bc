"""The peer set-ups, behind toolsift's `Retriever` interface, with their rankings kept on disk."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from . import searches
from .searches import CACHE, GRANITE, MINILM, MULTILINGUAL_MINILM, Search, Tools


@dataclass(frozen=True)
class Peer:
    name: str
    package: str
    build: Callable[[Tools], Search]
    window: int = 1
    """How many of the last messages make the query. One is the user's; more take in the assistant's too."""


PEERS = (
    Peer("FastMCP BM25", "fastmcp", searches.fastmcp),
    Peer("LangChain BM25", "langchain", searches.langchain),
    Peer("ratel BM25", "ratel-ai", searches.ratel),
    Peer("ratel BM25, 3 messages", "ratel-ai", searches.ratel, window=3),
    Peer("numpy, MiniLM", "sentence-transformers", partial(searches.cosine, model=MINILM)),
    Peer("LangChain, MiniLM", "langchain", partial(searches.langchain, model=MINILM)),
    Peer("LangChain, multilingual MiniLM", "langchain", partial(searches.langchain, model=MULTILINGUAL_MINILM)),
    Peer("ratel hybrid, MiniLM", "ratel-ai", partial(searches.ratel, model=MINILM)),
    Peer("ratel hybrid, MiniLM, 3 messages", "ratel-ai", partial(searches.ratel, model=MINILM), window=3),
    Peer("ratel hybrid, granite, 3 messages", "ratel-ai", partial(searches.ratel, model=GRANITE), window=3),
    Peer("LangChain, granite, 3 messages", "langchain", partial(searches.langchain, model=GRANITE), window=3),
)


class PeerRetriever:
    """A peer over one catalog. It indexes only on meeting a query that no earlier run has ranked."""

    def __init__(self, peer: Peer, tools: Tools, cache: Path = CACHE) -> None:
        self._peer = peer
        self._tools = tools
        identity = json.dumps([peer.name, version(peer.package), tools], sort_keys=True)
        self._file = cache / f"{hashlib.sha256(identity.encode()).hexdigest()[:24]}.jsonl"
        cache.mkdir(parents=True, exist_ok=True)
        self._file.touch()
        with self._file.open(encoding="utf-8") as lines:
            self._rankings: dict[str, list[str]] = dict(map(json.loads, lines))

    def retrieve(self, messages: Sequence[Mapping[str, Any]], k: int) -> list[str]:
        roles = ("user", "assistant") if self._peer.window > 1 else ("user",)
        said = [m["content"] for m in messages if m["role"] in roles and m.get("content")]
        query = "\n".join(said[-self._peer.window :])
        if query not in self._rankings:
            self._rankings[query] = self._search(query)
            with self._file.open("a", encoding="utf-8") as lines:
                print(json.dumps([query, self._rankings[query]]), file=lines)
        return self._rankings[query][:k]

    @cached_property
    def _search(self) -> Search:
        return self._peer.build(self._tools)
