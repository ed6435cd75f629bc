"""The servers' resources. Each keeps its URI, so that links to it work, unless two servers use the same one."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from cachetools import LRUCache
from mcp import Client, types
from mcp.shared.exceptions import MCPError
from mcp.shared.uri_template import InvalidUriTemplate, UriTemplate

from toolsift.runtime.cache import digest
from toolsift.servers.gateway.collecting import as_protocol_error, collect
from toolsift.servers.gateway.directory import Directory
from toolsift.servers.gateway.questions import Context
from toolsift.servers.gateway.relay import Relay
from toolsift.servers.gateway.upstream import Upstream

_REMEMBERED_LINKS = 10_000


class Resources:
    def __init__(self, directory: Directory, relay: Relay) -> None:
        self._directory, self._relay = directory, relay
        self._links: LRUCache[str, Upstream] = LRUCache(_REMEMBERED_LINKS)
        self._uris: list[tuple[Upstream, str]] = []
        self._templates: list[tuple[Upstream, str]] = []
        self._prefixes = {upstream: _prefix(upstream.name) for upstream in directory.upstreams}

    def note_links(self, upstream: Upstream, content: Iterable[types.ContentBlock]) -> None:
        self._links.update({part.uri: upstream for part in content if part.type == "resource_link"})

    async def list_resources(self, *_: object) -> types.ListResourcesResult:
        pairs = await collect(self._directory, "resources", "resources")
        self._uris = [(upstream, resource.uri) for upstream, resource in pairs]
        return types.ListResourcesResult(resources=self._told_apart(pairs, "uri"))

    async def list_templates(self, *_: object) -> types.ListResourceTemplatesResult:
        pairs = await collect(self._directory, "resources", "resource_templates")
        self._templates = [(upstream, template.uri_template) for upstream, template in pairs]
        return types.ListResourceTemplatesResult(resource_templates=self._told_apart(pairs, "uri_template"))

    async def read_resource(self, context: Context, params: types.ReadResourceRequestParams) -> Any:
        upstream, uri = await self.locate(params.uri)

        async def send(client: Client, _: object, options: dict[str, Any]) -> Any:
            return await client.session.read_resource(uri, **options)

        with as_protocol_error():
            result = await self._relay.forward(context, params, upstream, send)
        for part in getattr(result, "contents", ()):
            part.uri = params.uri if part.uri == uri else part.uri
        return result

    async def locate(self, uri: str) -> tuple[Upstream, str]:
        """The server of a URI or a template, and how that server spells it."""
        if not (found := self._candidates(uri)):
            await self.list_resources()
            await self.list_templates()
            found = self._candidates(uri)
        if not found:
            raise MCPError(
                types.INVALID_PARAMS, "No tool has returned a link to this resource, and no server lists it."
            )
        if len(found) > 1:
            choices = " or ".join(self._prefixes[upstream] + uri for upstream, _ in found)
            raise MCPError(types.INVALID_PARAMS, f"Several servers have this resource. Read {choices}.")
        return found[0]

    def _candidates(self, uri: str) -> list[tuple[Upstream, str]]:
        if uri in self._links:
            return [(self._links[uri], uri)]
        for upstream, prefix in self._prefixes.items():
            if uri.startswith(prefix) and upstream in self._owners(own := uri.removeprefix(prefix)):
                return [(upstream, own)]
        return [(upstream, uri) for upstream in self._owners(uri)]

    def _owners(self, uri: str) -> list[Upstream]:
        owners = [upstream for upstream, listed in (*self._uris, *self._templates) if listed == uri]
        return list(dict.fromkeys(owners or (up for up, template in self._templates if _fits(template, uri))))

    def _told_apart(self, pairs: list[tuple[Upstream, Any]], field: str) -> list[Any]:
        owners = Counter(uri for _, uri in {(upstream, getattr(item, field)) for upstream, item in pairs})
        return [
            item.model_copy(update={field: self._prefixes[upstream] + uri}) if owners[uri] > 1 else item
            for upstream, item in pairs
            for uri in [getattr(item, field)]
        ]


def _fits(template: str, uri: str) -> bool:
    with suppress(InvalidUriTemplate):
        return UriTemplate.parse(template).match(uri) is not None
    return False


def _prefix(server: str) -> str:
    """As in `notes+file:///todo.txt`, for a server whose name can be part of a scheme."""
    return f"{server}+" if re.fullmatch(r"[a-z][a-z0-9.-]*", server) else f"mcp-{digest(server)[:8]}+"
