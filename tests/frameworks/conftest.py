import pytest

from providers import Provider


@pytest.fixture
def provider(monkeypatch):
    with Provider() as running:
        for name, value in running.env.items():
            monkeypatch.setenv(name, value)
        yield running


@pytest.fixture(params=["chat", "responses", "anthropic"])
def model(request, provider):
    """A real LangChain chat model for each wire format."""
    if request.param == "anthropic":
        from langchain_anthropic import ChatAnthropic

        return ChatAnthropic(model="model", base_url=provider.url, max_tokens=2000, max_retries=0)
    from langchain_openai import ChatOpenAI

    responses = request.param == "responses"
    return ChatOpenAI(
        model="model", base_url=provider.openai_url, use_responses_api=responses, stream_usage=True, max_retries=0
    )
