import asyncio
import gzip
import json
import logging
import queue
import socket
import subprocess
import sys
import threading
import uuid

import aiohttp
import httpx2
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from providers import APIS, Failure, Raw, Reply, call
from spies import SpyEmbeddings
from toolsift import ToolRouter
from toolsift.cli import main
from toolsift.integrations.binding import Binding
from wire.callers import SEARCH, WEATHER, RunningProxy, native, user

CHAT = {"model": "model", "messages": [user(WEATHER)]}
PATH = "/v1/chat/completions"
KEYS = ["type", "name", "role", "content", "function", "tools", "tool", "id", "defer_loading", "cache_control"]
FIELDS = ["messages", "input", "tools", "tool_choice", "system", "instructions", "thread", "conversation", "n"]


@pytest.fixture
def serve(router, provider):
    started = []

    def serve(upstream=provider.url, **options):
        started.append(RunningProxy(router, upstream, **options))
        return httpx2.Client(base_url=started[-1].url, timeout=60)

    yield serve
    for proxy in started:
        proxy.close()


def test_other_paths_and_headers_pass_through(serve, provider):
    response = serve().get("/v1/models?after=a%20b", headers={"authorization": "Bearer secret"})
    assert response.json()["data"][0]["id"] == "model"
    assert response.headers["x-ratelimit-remaining-requests"] == "99"
    assert provider.requests[0].path == "/v1/models?after=a%20b"
    assert provider.requests[0].headers["authorization"] == "Bearer secret"


@pytest.mark.parametrize(("suffix", "path"), [("/", PATH), ("/v1", PATH), ("/v1/", "/chat/completions")])
def test_the_version_may_be_in_either_url(serve, provider, suffix, path):
    assert serve(provider.url + suffix).post(path, json=CHAT).status_code == 200
    assert "get_weather" in provider.requests[0].names


def test_a_stream_with_nothing_to_hide_keeps_its_bytes(serve, provider):
    body = CHAT | {"stream": True, "stream_options": {"include_usage": True}}
    provider.new_id = lambda prefix: prefix
    try:
        provider.script(*[Reply("Trời nắng.", [("get_weather", {"city": "Huế"})])] * 2)
        assert serve().post(PATH, json=body).content == httpx2.post(provider.url + PATH, json=body).content
    finally:
        del provider.new_id


def test_redirects_are_not_followed_and_cookies_not_kept(serve, provider):
    provider.script(Failure(307, "Moved.", {"location": provider.url + "/elsewhere", "set-cookie": "who=first"}))
    first = serve()
    assert first.post(PATH, json=CHAT).status_code == 307
    httpx2.post(first.base_url.join(PATH), json=CHAT)
    assert [request.path for request in provider.requests] == [PATH, PATH]
    assert "cookie" not in provider.requests[1].headers


def test_a_path_cannot_name_another_host(serve, provider):
    with type(provider)() as other:
        client = serve()
        client.get(f"{client.base_url}//127.0.0.1:{other.server_port}/v1/models")
        assert (len(provider.requests), other.requests) == (1, [])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"{", "not valid JSON"),
        pytest.param(b'{"messages": ' + b"[" * 100_000, "not valid JSON", id="deep"),
        (b'{"messages": ["\xff"]}', "not valid JSON"),
        (b"[]", "JSON object"),
        (b'{"messages": 3}', "list of messages"),
        (b'{"messages": [3]}', "role"),
        (b'{"messages": [], "tools": "all"}', "must be a list"),
        (b'{"messages": [], "tools": [3]}', "not a tool"),
        (b'{"messages": [], "tools": [{"type": "function"}]}', "name"),
        (b'{"messages": [], "tool_choice": 3}', "tool_choice"),
    ],
)
def test_bad_bodies_get_a_400_that_names_the_cause(serve, provider, content, cause):
    response = serve().post(PATH, content=content)
    assert response.status_code == 400
    assert cause in response.json()["error"]["message"]
    assert provider.requests == []


junk = st.recursive(
    st.sampled_from([None, True, 0, "", "x", "user", "function", "namespace", "thinking", "tool_reference"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3),
    max_leaves=6,
)


def test_no_body_is_the_proxys_own_error(serve):
    client = serve(allow=["get_weather"])

    @settings(max_examples=300)
    @given(st.sampled_from(list(APIS)), st.dictionaries(st.sampled_from(FIELDS), junk | st.lists(junk), max_size=2))
    def check(path, fields):
        body = CHAT | {"input": WEATHER, "max_tokens": 9} | fields
        assert client.post(path, json=body).status_code != 500

    check()


def test_oversized_bodies_are_refused(serve, provider):
    client, large = serve(max_body_bytes=1000), json.dumps(CHAT | {"user": "x" * 5000}).encode()
    packed = {"content": gzip.compress(large), "headers": {"content-encoding": "gzip"}}
    for options in ({"content": large}, {"content": iter([large])}, packed):
        assert client.post(PATH, **options).status_code == 413
    assert provider.requests == []


def test_a_packed_body_and_large_numbers_survive(serve, provider):
    body = gzip.compress(json.dumps(CHAT | {"seed": 2**70}).encode())
    assert serve().post(PATH, content=body, headers={"content-encoding": "gzip"}).status_code == 200
    assert provider.requests[0].body["seed"] == 2**70


def test_a_dead_upstream_is_a_502(serve):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        response = serve(f"http://127.0.0.1:{unheard.getsockname()[1]}").post(PATH, json=CHAT)
    assert response.status_code == 502
    assert "upstream" in response.json()["error"]["message"]


def test_health_metrics_and_logs_hold_no_prompt(serve, provider, caplog):
    client = serve()
    provider.script(call(SEARCH, query="merge a pull request"), "Done.")
    with caplog.at_level(logging.DEBUG, "toolsift"):
        client.post(PATH, json=CHAT, headers={"authorization": "Bearer secret"})
    metrics = client.get("/metrics").text
    assert client.get("/health").json() == {"status": "ok"}
    assert 'toolsift_requests_total{api="chat",status="200"} 1.0' in metrics
    assert "toolsift_searches_total 1.0" in metrics
    assert "get_weather" in caplog.text
    assert not any(private in caplog.text + metrics for private in ("Hanoi", "secret"))


def test_200_streams_are_open_at_once(serve, provider):
    url, hold, count = str(serve().base_url.join(PATH)), threading.Event(), 200
    provider.script(*[Reply("Streamed in pieces.", hold=hold)] * count)

    async def one(session, all_open):
        async with session.post(url, json=CHAT | {"stream": True}) as response:
            await response.content.readuntil(b"Streamed")
            await all_open.wait()
            hold.set()
            return await response.content.read()

    async def run():
        all_open = asyncio.Barrier(count)
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            return await asyncio.gather(*(one(session, all_open) for _ in range(count)))

    assert all(rest.endswith(b"data: [DONE]\n\n") for rest in asyncio.run(run()))


def test_the_command_serves_on_loopback(provider, catalog):
    options = ["proxy", "--upstream", provider.url, "--port", "0", "--max-tools", "4", "--always-include", "send_email"]
    options += ["--verbose", "--deny", "reply_*"]
    coloured = native("chat", catalog[0] | {"name": "\x1b[31mred\nline"})
    command = [sys.executable, "-c", "from toolsift.cli import main; main()", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(line for line in process.stderr if line.startswith("Listening")).split()[2]
            assert url.startswith("http://127.0.0.1:")
            httpx2.post(url + PATH, json=CHAT | {"tools": [native("chat", tool) for tool in catalog[:25]]}, timeout=60)
            httpx2.post(url + PATH, json=CHAT | {"tools": [coloured]}, timeout=60)
        finally:
            process.terminate()
        log = process.stderr.read()
    assert ("\x1b" in log, "red\\nline" in log) == (False, True)
    assert {"send_email", "get_weather"} <= set(provider.requests[0].names)
    assert len(provider.requests[0].names) <= 4


@pytest.mark.parametrize("upstream", ["api.example.com", "ftp://127.0.0.1", "http://me:secret@127.0.0.1", "http://["])
def test_a_bad_upstream_is_one_clear_error(upstream):
    result = CliRunner().invoke(main, ["proxy", "--upstream", upstream])
    assert (result.exit_code, "must be a URL" in result.output, "secret" in result.output) == (2, True, False)


@pytest.mark.parametrize("reply", [{"choices": [None]}, {"choices": [{"message": {"tool_calls": 3}}]}, {"choices": 1}])
def test_a_malformed_reply_is_a_502_that_is_counted(serve, provider, reply):
    client = serve()
    provider.script(Raw(reply), Raw(events=[reply]))
    response = client.post(PATH, json=CHAT)
    assert (response.status_code, "malformed" in response.json()["error"]["message"]) == (502, True)
    assert 'toolsift_requests_total{api="chat",status="502"} 1.0' in client.get("/metrics").text
    assert "malformed" in client.post(PATH, json=CHAT | {"stream": True}).text


def test_large_headers_pass_both_ways(serve, provider):
    provider.script(Failure(429, headers={"x-trace": "y" * 30_000}))
    response = serve().post(PATH, json=CHAT, headers={"authorization": "x" * 30_000})
    assert (len(provider.requests[0].headers["authorization"]), len(response.headers["x-trace"])) == (30_000, 30_000)


def test_a_lone_surrogate_survives(serve, provider):
    body = CHAT | {"messages": [user(f"{WEATHER} \ud83d")]}
    assert serve().post(PATH, content=json.dumps(body)).status_code == 200
    assert provider.requests[0].body["messages"] == body["messages"]


@pytest.mark.parametrize("bypassed", [False, True])
def test_an_outbound_proxy_is_used(serve, provider, monkeypatch, bypassed):
    with type(provider)() as outbound:
        with monkeypatch.context() as environment:
            environment.setenv("https_proxy", outbound.url)
            environment.setenv("http_proxy", outbound.url)
            environment.setenv("no_proxy", "127.0.0.1" if bypassed else "")
            url = serve().base_url
        httpx2.get(url.join("/v1/models"))
        assert [request.path for request in outbound.requests] == ([] if bypassed else [f"{provider.url}/v1/models"])


def test_requests_that_wait_for_a_new_list_hold_up_no_other(provider, catalog):
    embedding, released = threading.Event(), threading.Event()

    class Stuck(SpyEmbeddings):
        def embed_documents(self, texts):
            if any("stuck" in text for text in texts):
                embedding.set()
                assert released.wait(60)
            return super().embed_documents(texts)

    proxy = RunningProxy(ToolRouter(catalog[:3], model=Stuck()), provider.url)
    slow = CHAT | {"tools": [native("chat", catalog[5] | {"description": f"stuck {uuid.uuid4()}"})]}  # not yet on disk

    async def run():
        async with aiohttp.ClientSession(proxy.url) as session:
            waiting = [asyncio.create_task(session.post(PATH, json=slow)) for _ in range(60)]
            await asyncio.to_thread(embedding.wait, 15)
            async with asyncio.timeout(30):
                while "in_flight 60.0" not in await (await session.get("/metrics")).text():
                    await asyncio.sleep(0.05)
            other = await session.post(PATH, json=CHAT)
            answered_meanwhile = len(provider.requests)
            released.set()
            return other.status, answered_meanwhile, {response.status for response in await asyncio.gather(*waiting)}

    try:
        assert asyncio.run(run()) == (200, 1, {200})
    finally:
        released.set()
        proxy.close()


def test_learning_comes_after_the_reply(provider, catalog, monkeypatch):
    router, released, lessons = ToolRouter(catalog[:3]), threading.Event(), queue.Queue()
    monkeypatch.setattr(Binding, "learn", lambda _, names: lessons.put((released.wait(60), names)))
    proxy = RunningProxy(router, provider.url, learn=True)
    provider.script(call("read_email"), call("send_email"))
    assert [httpx2.post(proxy.url + PATH, json=CHAT, timeout=30).status_code for _ in range(2)] == [200, 200]
    released.set()
    assert [lessons.get(timeout=60) for _ in range(2)] == [(True, ["read_email"]), (True, ["send_email"])]
    proxy.close()
