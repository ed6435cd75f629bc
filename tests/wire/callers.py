"""One way to hold a conversation over any API, surface and mode, through the real SDKs."""

import asyncio
import ssl
import threading
from dataclasses import dataclass
from typing import Any

import anthropic
import httpx2
import openai
from aiohttp import web

from toolsift.integrations.routing import Routing
from toolsift.servers.proxy.app import create_app
from toolsift.servers.proxy.upstream import upstream_url

APIS = ["chat", "responses", "messages"]
WEATHER = "What's the weather in Hanoi?"
SEARCH = "search_tools"
_NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # loading them is most of the cost of a client


def user(text):
    return {"role": "user", "content": text}


def native(api, tool):
    name, description, schema = tool["name"], tool["description"], tool["parameters"]
    if api == "messages":
        return {"name": name, "description": description, "input_schema": schema}
    function = {"name": name, "description": description, "parameters": schema}
    return {"type": "function", **({"function": function} if api == "chat" else function)}


def make_client(api, url, is_async=False, **options):
    http = (httpx2.AsyncClient if is_async else httpx2.Client)(verify=_NO_CERTIFICATES)
    options = {"api_key": "key", "max_retries": 0, "http_client": http, **options}
    if api == "messages":
        return (anthropic.AsyncAnthropic if is_async else anthropic.Anthropic)(base_url=url, **options)
    return (openai.AsyncOpenAI if is_async else openai.OpenAI)(base_url=f"{url}/v1", **options)


class RunningProxy:
    def __init__(self, router, upstream, max_body_bytes=2**22, **options):
        self._loop = asyncio.new_event_loop()
        app = create_app(Routing(router, **options), upstream_url(upstream), max_body_bytes)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def close(self):
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.run_until_complete(self._runner.cleanup())
        self._loop.close()


@dataclass
class Answer:
    raw: Any
    text: str
    calls: list
    """Names."""
    tokens: tuple
    """Input, cached and output."""
    history: list
    """The reply, and a result for each of its calls, as the next request holds them."""
    events: list


class Caller:
    def __init__(self, provider, router, api, surface, stream, **options):
        self.api, self.stream, self.proxy, self.runner = api, stream, None, None
        if surface == "proxy":
            self.proxy = RunningProxy(router, provider.url, **options)
            self.client = make_client(api, self.proxy.url)
        else:
            self.runner = asyncio.Runner() if surface == "async" else None
            self.client = router.wrap(make_client(api, provider.url, surface == "async"), **options)

    def close(self):
        closing = self.client.close()
        if self.runner:
            self.runner.run(closing)
            self.runner.close()
        if self.proxy:
            self.proxy.close()

    def ask(self, messages, on_event=lambda event: None, **options):
        messages = [user(messages)] if isinstance(messages, str) else messages
        options = {"model": "model", "input" if self.api == "responses" else "messages": messages, **options}
        if self.api == "chat":
            resource, final = self.client.chat.completions, "get_final_completion"
            options |= {"stream_options": {"include_usage": True}} if self.stream else {}
        elif self.api == "responses":
            resource, final = self.client.responses, "get_final_response"
        else:
            resource = self.client.beta.messages if "thread" in options else self.client.messages
            final, options["max_tokens"] = "get_final_message", 100
        events = []

        def see(event):
            events.append(event)
            on_event(event)

        async def streamed():
            async with resource.stream(**options) as stream:
                async for event in stream:
                    see(event)
                return await getattr(stream, final)()

        if self.runner:
            reply = self.runner.run(streamed() if self.stream else resource.create(**options))
        elif self.stream:
            with resource.stream(**options) as stream:
                for event in stream:
                    see(event)
                reply = getattr(stream, final)()
        else:
            reply = resource.create(**options)
        return Answer(reply, *getattr(self, f"_read_{self.api}")(reply), events)

    def _read_chat(self, reply):
        message, usage = reply.choices[0].message, reply.usage
        calls = message.tool_calls or []
        assert reply.choices[0].finish_reason == ("tool_calls" if calls else "stop")
        said = {"role": "assistant", "content": message.content}
        said |= {"tool_calls": [call.model_dump() for call in calls]} if calls else {}
        results = [{"role": "tool", "tool_call_id": call.id, "content": "done"} for call in calls]
        tokens = (usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens, usage.completion_tokens)
        return message.content or "", [call.function.name for call in calls], tokens, [said, *results]

    def _read_responses(self, reply):
        calls, usage = [item for item in reply.output if item.type == "function_call"], reply.usage
        results = [{"type": "function_call_output", "call_id": call.call_id, "output": "done"} for call in calls]
        tokens = (usage.input_tokens, usage.input_tokens_details.cached_tokens, usage.output_tokens)
        return reply.output_text, [call.name for call in calls], tokens, [*reply.output, *results]

    def _read_messages(self, reply):
        calls, usage = [block for block in reply.content if block.type == "tool_use"], reply.usage
        assert reply.stop_reason == ("tool_use" if calls else "end_turn")
        results = [{"type": "tool_result", "tool_use_id": call.id, "content": "done"} for call in calls]
        history = [{"role": "assistant", "content": reply.content}, *([user(results)] if results else [])]
        text = "".join(block.text for block in reply.content if block.type == "text")
        tokens = (usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens)
        return text, [call.name for call in calls], tokens, history
