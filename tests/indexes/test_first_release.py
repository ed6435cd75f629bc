"""What release 0.1.0 stored: its indexes, which its replicas may still be using, and its compiled model."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from toolsift import ToolRouter
from toolsift.encoders.compiled import save_compiled
from toolsift.encoders.loading import load_encoder
from toolsift.encoders.rotation import FIRST_MODEL, ROTATION, from_first, to_first
from toolsift.errors import StorageError
from toolsift.runtime.cache import digest
from toolsift.storage import cache
from toolsift_indexes import Sum, open_index

FORMAT_1 = Path(__file__).parent / "format-1"  # as 0.1.0 stored it. Never edit it.
TOOLS = json.loads((FORMAT_1 / "tools.json").read_bytes())
LESSONS = json.loads((FORMAT_1 / "expected.json").read_bytes())
JARGON = "run the purple flamingo routine"
NEW_TOOL = {"name": "water_plants", "description": "Turn on the garden's sprinklers."}


@pytest.fixture(scope="module")
def keys():
    return {digest(text) for entry in ToolRouter(TOOLS).catalog.entries for text in entry.texts}


@pytest.fixture
def first(location, keys, tmp_path):
    """The index as a replica of 0.1.0 opens it. Each of its calls fails if the model's id has changed."""
    if not location.startswith("postgresql:"):
        return open_index(shutil.copyfile(FORMAT_1 / "tools.index", location), FIRST_MODEL)
    stored = open_index(shutil.copy(FORMAT_1 / "tools.index", tmp_path), FIRST_MODEL)
    index = open_index(location, FIRST_MODEL)
    index.put(stored.get(keys))
    index.add_lessons(stored.sums(), {})
    return index


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path / "cache")


def best_tools(router):
    return {request: router.search(request)[0].name for request in LESSONS}


def plain(vectors):
    return {key: vector.tolist() for key, vector in vectors.items()}


def test_a_rotated_vector_comes_back():
    vectors = load_encoder().embed_documents(list(LESSONS))
    assert np.allclose(from_first(vectors), vectors @ np.load(ROTATION), atol=1e-3)
    assert np.allclose(to_first(from_first(vectors)), vectors, atol=1e-6)


def test_the_rotation_fits_the_default_model(keys, tmp_path):
    stored = open_index(shutil.copy(FORMAT_1 / "tools.index", tmp_path), FIRST_MODEL).get(keys)
    catalog = ToolRouter(TOOLS).catalog
    carried = from_first(np.array([stored[digest(entry.texts[0])] for entry in catalog.entries]))
    assert ((carried @ catalog.vectors.T).argmax(axis=1) == np.arange(len(TOOLS))).mean() > 0.95


def test_the_index_opens_whole_and_is_embedded_once(first, location, embedded, request):
    router = ToolRouter(TOOLS, index=location)
    assert best_tools(router) == LESSONS
    assert np.vecdot(router.vectors, ToolRouter(TOOLS).vectors).min() > 0.99
    request.getfixturevalue("empty_cache")
    embedded.clear()
    assert best_tools(ToolRouter(TOOLS, index=location)) == LESSONS
    assert embedded == []


def test_both_releases_learn_and_prune_in_one_index(first, location, keys):
    vectors, router = first.get(keys), ToolRouter(TOOLS, index=location)
    router.add(NEW_TOOL)
    router.learn(JARGON, "water_plants")
    taught = from_first(first.sums()["water_plants"].total)
    assert np.allclose(taught, router.learner.lessons.sums["water_plants"].total, atol=1e-6)
    router.remove("water_plants")
    assert router.prune() == 1
    assert plain(first.get(keys)) == plain(vectors) and vectors.keys() == keys

    first.add_lessons({"get_weather": Sum(3 * first.sums()["water_plants"].total, 3)}, {})
    first.keep_only(keys)
    restarted = ToolRouter(TOOLS, index=location)
    assert (best_tools(restarted), restarted.search(JARGON)[0].name) == (LESSONS, "get_weather")


def test_a_read_only_index_serves_the_catalog_that_it_was_built_for(first, location, empty_cache, embedded):
    if location.startswith("postgresql:"):
        location += "?options=-cdefault_transaction_read_only%3Don"
    else:  # a file's mode would not stop root. SQLite only reads a file whose write version is above 2.
        content = Path(location).read_bytes()
        Path(location).write_bytes(content[:18] + b"\x03" + content[19:])
    assert best_tools(ToolRouter(TOOLS, index=location)) == LESSONS
    embedded.clear()
    router = ToolRouter(TOOLS, index=location)
    assert (best_tools(router), embedded) == (LESSONS, [])
    for write in (lambda: router.add(NEW_TOOL), lambda: router.learn(JARGON, "get_weather")):
        with pytest.raises(StorageError, match=r"read-?only"):
            write()


def test_another_model_is_still_refused(first, location):
    with pytest.raises(StorageError, match=f"holds vectors of the model {FIRST_MODEL}"):
        ToolRouter(index=location, model="sentence-transformers/all-MiniLM-L6-v2")


def test_a_compiled_folder_is_rotated_and_keeps_its_index(first, location, keys, tmp_path):
    today = load_encoder()
    save_compiled(today.manifest.model_copy(update={"id": FIRST_MODEL}), today.files, tmp_path / "model")
    router = ToolRouter(TOOLS, model=tmp_path / "model", index=location)
    assert np.allclose(router.encoder.embed_query([JARGON]), from_first(today.embed_query([JARGON])), atol=1e-6)
    text = router.catalog.entries[0].texts[0]
    assert np.allclose(router.vectors[0], from_first(first.get(keys)[digest(text)]), atol=1e-6)

    router.add(NEW_TOOL)
    [text] = router.catalog.entries[-1].texts
    assert np.allclose(first.get([digest(text)])[digest(text)], today.embed_documents([text])[0], atol=1e-6)
    assert first.describe().vectors == len(keys) + 1
