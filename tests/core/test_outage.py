"""An encoder that goes down does not fail the caller's request."""

import pytest

from chats import step, tool, user
from spies import SpyEmbeddings
from toolsift import ToolRouter
from toolsift.errors import ModelError
from toolsift.integrations.binding import Binding


class Flaky(SpyEmbeddings):
    down = False

    def embed_query(self, text):
        if self.down:
            raise ConnectionError("refused")
        return super().embed_query(text)

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]


@pytest.fixture
def flaky():
    return Flaky()


def test_keywords_rank_under_the_same_permissions_and_it_is_logged_once(catalog, flaky, caplog):
    router, messages = (
        ToolRouter(catalog, model=flaky),
        [user("Send an email to Lan"), *step("search_files", said="Hm.")],
    )
    flaky.down = True
    for _ in range(3):
        selection = router.select(messages, allow=lambda name: name != "reply_to_email")
        assert selection.degraded
        assert "send_email" in selection.names
        assert "reply_to_email" not in selection.names
    assert router.faults == {"encoder": 3}
    assert len(caplog.records) == 1
    flaky.down = False
    assert router.select(messages) == ToolRouter(catalog, model=flaky).select(messages)


@pytest.mark.parametrize("own", [0, 30])
def test_a_requests_new_tools_are_ranked_by_keywords_too(catalog, flaky, own, monkeypatch, tmp_path):
    monkeypatch.setenv("TOOLSIFT_CACHE_DIR", str(tmp_path))
    router, tools = ToolRouter(catalog[:own], model=flaky), [*catalog[30:60], tool("tide_times", "High and low tides.")]
    router.learn("Is the sea up?", "tide_times", tools=tools[-1:])
    flaky.down = True
    assert router.select("When is low tide?", tools=tools).hits[0].name == "tide_times"
    flaky.down = False
    assert not router.select("When is low tide?", tools=tools).degraded


def test_a_wrapped_call_searches_and_skips_its_lesson(catalog, flaky):
    router = ToolRouter(catalog, model=flaky)
    flaky.down = True
    binding = Binding(router, "What is the weather?")
    assert "send_sms" in binding.search({"query": "send an sms"})
    binding.learn(["send_sms"])
    with pytest.raises(ModelError):
        router.learn("What is the weather?", "send_sms")
    assert not router.learner.lessons.sums
