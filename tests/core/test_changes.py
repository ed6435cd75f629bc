from concurrent.futures import ThreadPoolExecutor

import pytest

from spies import SpyEmbeddings
from toolsift import ToolRouter
from toolsift.errors import CatalogError, SelectionError
from toolsift.ranking import scores

TIDES = {"name": "tide_times", "description": "High and low tides."}
JARGON = "run the purple giraffe routine"


@pytest.fixture
def spy(monkeypatch, tmp_path):
    spy = SpyEmbeddings()
    monkeypatch.setenv("TOOLSIFT_CACHE_DIR", str(tmp_path / "cache"))
    return spy


def test_a_restart_embeds_nothing_and_a_change_embeds_one(spy, catalog):
    ToolRouter(catalog[:20], model=spy)
    spy.documents.clear()
    router = ToolRouter(catalog[:20], model=spy)
    assert spy.documents == []
    router.sync([catalog[0] | {"description": "Changed."}, *catalog[1:19]])
    router.add(TIDES)
    assert len(spy.documents) == 2
    assert router.search("low tide", 1)[0].name == "tide_times"
    router.remove("tide_times")
    assert len(router.specs) == 19


def test_sync_sees_a_schema_edited_in_place(catalog):
    tool = {"name": "t1", "parameters": {"properties": {"violin": {}}}}
    router = ToolRouter([tool, *catalog])
    tool["parameters"]["properties"] = {"carrot": {}}
    router.sync([tool, *catalog])
    assert [hit.name for hit in router.search("carrot", 200) if "words" in hit.reason] == ["t1"]


def test_a_failed_change_loses_nothing(catalog):
    router = ToolRouter(catalog, always_include=["send_email"])
    with pytest.raises(CatalogError, match="get_weather"):
        router.add([TIDES, {"name": "get_weather"}])
    with pytest.raises(SelectionError, match="nope"):
        router.remove(["get_weather", "nope"])
    with pytest.raises(SelectionError, match="send_email"):
        router.remove("send_email")
    assert router.tools == catalog


@pytest.mark.parametrize(
    "damage", [lambda old: b"junk" * 999, lambda old: old[:5000], lambda old: old[:-900] + bytes(900)]
)
def test_a_damaged_vector_cache_is_rebuilt(spy, catalog, tmp_path, damage):
    expected = ToolRouter(catalog[:20], model=spy).vectors
    [file] = tmp_path.glob("cache/vectors/*")
    file.write_bytes(damage(file.read_bytes()))
    assert (ToolRouter(catalog[:20], model=spy).vectors == expected).all()
    spy.documents.clear()
    ToolRouter(catalog[:20], model=spy)
    assert spy.documents == []


def test_an_unwritable_cache_still_works(spy, catalog, tmp_path):
    (tmp_path / "cache").write_text("a file, in which not even root can make a folder")
    assert ToolRouter([TIDES, *catalog[:20]], model=spy).search("low tide", 1)[0].name == "tide_times"


def test_concurrent_callers_share_one_build(spy):
    router, tools = ToolRouter(model=spy), [{"name": f"tool_{n}"} for n in range(40)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: router.select("run a tool", tools=tools), range(8)))
    assert len(spy.documents) == 40


def test_routing_goes_on_while_the_catalog_changes(catalog):
    router = ToolRouter(catalog)

    def churn():
        for _ in range(15):
            router.add(TIDES)
            router.remove("tide_times")

    with ThreadPoolExecutor(4) as pool:
        changes = pool.submit(churn)
        for selection in pool.map(router.select, ["What's the weather at low tide?"] * 200):
            assert "get_weather" in selection.names
            assert [tool["name"] for tool in selection.tools] == selection.names
        changes.result()


def test_a_lesson_counts_at_once_in_that_router_alone_until_forgotten(spy, catalog, tmp_path):
    router = ToolRouter(catalog, model=spy)
    before = router.select(JARGON)
    cached = [file.read_bytes() for file in tmp_path.glob("cache/vectors/*")]
    router.learn(JARGON, ["send_sms"])
    assert router.select(JARGON).hits[0].name == "send_sms"
    assert ToolRouter(catalog, model=spy).select(JARGON) == before
    assert [file.read_bytes() for file in tmp_path.glob("cache/vectors/*")] == cached
    router.forget()
    assert router.select(JARGON) == before
    with pytest.raises(SelectionError, match="nope"):
        router.learn(JARGON, "nope")


def test_a_confirmation_teaches_the_request_before_it(catalog):
    router = ToolRouter(catalog)
    router.learn([("user", JARGON), ("assistant", "Now?"), ("user", "yes please")], ["send_sms"])
    assert router.select(JARGON).hits[0].name == "send_sms"


def test_a_large_catalogs_shortlist_keeps_the_best_and_obeys_permissions(router, catalog, monkeypatch):
    monkeypatch.setattr(scores, "SHORTLIST", 20)
    large = ToolRouter(catalog)
    for text in ("Is it raining in Hue?", "gửi thư cho sếp", "flights to Tokyo"):
        assert large.search(text, 1)[0].name == router.search(text, 1)[0].name
    far = [hit.name for hit in router.search("Is it raining?", 100)][-45:]
    assert {hit.name for hit in large.search("Is it raining?", 45, allow=far)} == set(far)
