"""Sign in to a remote server with the MCP SDK's OAuth client, once the server asks."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import replace
from pathlib import Path

import httpx2
import platformdirs
from mcp.client import oauth

from toolsift.catalog.mcp.server import OAuthClient, ServerConfig

SIGN_IN_SECONDS = 300
CURSOR_PORT = 8787  # Cursor has its users register this one


def token_folder() -> Path:
    return platformdirs.user_data_path("toolsift") / "oauth"


class SignIn(httpx2.Auth):
    """One server's authorisation, over any number of connections. A server that never asks touches no file."""

    def __init__(self, server: ServerConfig) -> None:
        self.waiting = False
        """Whether the user is being asked in a browser."""
        self._server = server
        self._auth: oauth.UserAuth | None = None
        self._may_ask = True

    async def async_auth_flow(self, request: httpx2.Request) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        if self._auth is None:
            if (yield request).status_code != 401:
                return
            self._auth = await self._authorizer()
        async with aclosing(self._auth.async_auth_flow(request)) as flow:
            with suppress(StopAsyncIteration):
                outgoing = await anext(flow)
                while True:
                    outgoing = await flow.asend((yield outgoing))

    async def _ask(self, auth: oauth.UserAuth, challenge: oauth.Challenge | None) -> None:
        # The gateway keeps trying a server that is down, and must not open a browser each time.
        if not self._may_ask:
            raise oauth.AuthorizationRequiredError("it needs a sign-in. Run `toolsift mcp CONFIG --login`")
        self._may_ask, self.waiting = False, True
        try:
            await oauth.authorize_in_browser(auth, challenge, timeout=SIGN_IN_SECONDS)
        except oauth.OAuthError as error:
            self._may_ask = not isinstance(error, oauth.AuthorizationFailedError)  # any other came before a browser
            raise
        finally:
            self.waiting = False
        self._may_ask = True

    async def _authorizer(self) -> oauth.UserAuth:
        given, expand = self._server.oauth or self._server.auth or OAuthClient(), self._server.expand
        url = expand(self._server.url or "")
        scopes = given.scopes.split() if isinstance(given.scopes, str) else given.scopes
        settings = oauth.ServerSettings(scopes=scopes)
        if given.client_id:  # registered by hand, with whichever issuer the server names
            issuer = (await self._user_auth(url, settings).discover()).authorization_server.issuer
            secret = expand(given.client_secret or "")
            self._server.secrets.add(secret)
            client = oauth.RegisteredClient(
                issuer=issuer, client_id=expand(given.client_id), client_secret=secret or None
            )
            settings = replace(settings, client=client)
        if given.client_id or given.callback_port or given.redirect_uri:
            port = given.callback_port or (CURSOR_PORT if self._server.auth else 0)
            redirect_uri = given.redirect_uri or f"http://localhost:{port}/callback"
            settings = replace(settings, redirect_uri=redirect_uri, allow_fixed_redirect_uri=True)
        return self._user_auth(url, settings)

    def _user_auth(self, url: str, settings: oauth.ServerSettings) -> oauth.UserAuth:
        store = oauth.FileOAuthStore(token_folder(), encryption_key=None)  # it makes the file private to its owner
        app = oauth.OAuthApp("toolsift", store=store, authorization_handler=self._ask, server_settings={url: settings})
        # Two entries for one URL are two accounts, as in the clients.
        return app.auth(url, user_id="local", account=self._server.name)
