import sqlite3
from contextlib import closing

import numpy as np
import pytest

from toolsift import ToolRouter
from toolsift.encoders.loading import load_encoder
from toolsift.storage import cache
from toolsift.storage.cache import VectorCache
from toolsift.storage.vectors import VectorStore

VECTOR = np.ones(384, np.float32)


@pytest.fixture
def encoder():
    return load_encoder()


@pytest.fixture
def folder(encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path)
    return tmp_path / "vectors"


def test_it_stops_growing_and_keeps_the_newest(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES_A_MODEL", 200_000)
    monkeypatch.setattr(cache, "MAX_BYTES", 500_000)
    for model in "abcd":
        for batch in range(30):
            VectorCache(model).put({f"{batch}-{n}": VECTOR for n in range(10)})
            assert sum(file.stat().st_size for file in folder.iterdir()) <= 500_000
        assert max(file.stat().st_size for file in folder.iterdir()) < 250_000
    assert [VectorCache(model).get(["0-0", "25-0", "29-9"]).keys() for model in "dca"] == [
        {"25-0", "29-9"},
        {"25-0", "29-9"},
        set(),
    ]


def test_a_damaged_file_is_replaced(folder, encoder, embedded):
    store = VectorStore(encoder, None)
    store.vectors(["rain"])
    [file] = folder.iterdir()
    file.write_bytes(b"rot" * 1000)
    assert (store.vectors(["rain"])[0] == store.vectors(["rain"])[0]).all()
    assert embedded == ["rain"] * 2


def test_a_requests_tools_are_routed_while_the_cache_and_the_index_are_locked(folder, tmp_path, catalog, caplog):
    router = ToolRouter(catalog[:5], index=tmp_path / "a.index")
    router.select("Feed the cat", tools=[{"name": "feed_cat"}])
    [file] = folder.iterdir()
    caplog.set_level("INFO", "toolsift")
    with closing(sqlite3.connect(file)) as one, closing(sqlite3.connect(tmp_path / "a.index")) as other:
        one.execute("BEGIN EXCLUSIVE")
        other.execute("BEGIN EXCLUSIVE")
        assert "water_plants" in router.select("Water the garden", tools=[{"name": "water_plants"}]).names
    assert "Going on without the vector cache" in caplog.text
