"""The servers' prompts, each named `server__prompt`."""

from typing import Any

from mcp import Client, types
from mcp.shared.exceptions import MCPError

from toolsift.servers.gateway.collecting import as_protocol_error, collect
from toolsift.servers.gateway.directory import Directory
from toolsift.servers.gateway.questions import Context
from toolsift.servers.gateway.relay import Relay
from toolsift.servers.gateway.upstream import Upstream
from toolsift.tools.names import unique_names


class Prompts:
    def __init__(self, directory: Directory, relay: Relay) -> None:
        self._directory, self._relay = directory, relay
        self._listed: dict[str, tuple[Upstream, types.Prompt]] = {}

    async def list_prompts(self, *_: object) -> types.ListPromptsResult:
        pairs = await collect(self._directory, "prompts", "prompts")
        prompts = {(upstream.name, f"{upstream.name}__{prompt.name}"): (upstream, prompt) for upstream, prompt in pairs}
        self._listed = dict(zip(unique_names(list(prompts)), prompts.values(), strict=True))
        renamed = [prompt.model_copy(update={"name": name}) for name, (_, prompt) in self._listed.items()]
        return types.ListPromptsResult(prompts=renamed)

    async def get_prompt(self, context: Context, params: types.GetPromptRequestParams) -> Any:
        upstream, own_name = await self.locate(params.name)

        async def send(client: Client, _: object, options: dict[str, Any]) -> Any:
            return await client.session.get_prompt(own_name, params.arguments, **options)

        with as_protocol_error():
            return await self._relay.forward(context, params, upstream, send)

    async def locate(self, name: str) -> tuple[Upstream, str]:
        if name not in self._listed:
            await self.list_prompts()
        if name not in self._listed:
            raise MCPError(types.INVALID_PARAMS, f"There is no prompt named {name!r}.")
        upstream, prompt = self._listed[name]
        return upstream, prompt.name
