"""A server that needs OAuth, with its authorisation server, on loopback. Only the browser is stood in for."""

import secrets
import stat
import time
import webbrowser

import httpx2
import pytest
from click.testing import CliRunner
from mcp.server import MCPServer
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken

from gateway_client import call, search, until
from loopback import serving
from toolsift.catalog.mcp import oauth
from toolsift.catalog.mcp_servers import load_mcp_servers
from toolsift.cli import main
from toolsift.servers.gateway import upstream


class Issuer:
    def __init__(self):
        self.clients, self.codes, self.tokens = {}, {}, set()
        self.sign_ins, self.consents = 0, True

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        self.sign_ins += 1
        code = secrets.token_hex()
        given = params.model_dump(exclude={"state", "scopes"})
        self.codes[code] = AuthorizationCode(
            code=code, scopes=[], expires_at=time.time() + 600, client_id=client.client_id, **given
        )
        outcome = {"code": code} if self.consents else {"error": "access_denied"}
        return construct_redirect_uri(str(params.redirect_uri), state=params.state, **outcome)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def exchange_authorization_code(self, client, *grant):
        self.tokens.add(token := secrets.token_hex())
        return OAuthToken(access_token=token, refresh_token="again", expires_in=3600)

    exchange_refresh_token = exchange_authorization_code

    async def load_refresh_token(self, client, token):
        return RefreshToken(token=token, client_id=client.client_id, scopes=[])

    async def load_access_token(self, token):
        return AccessToken(token=token, client_id="any", scopes=[]) if token in self.tokens else None


@pytest.fixture
def issuer(tmp_path, monkeypatch):
    issuer = Issuer()

    def make_app(url):
        settings = AuthSettings(
            issuer_url=url,
            resource_server_url=f"{url}/mcp",
            validate_token_resource=False,
            client_registration_options=ClientRegistrationOptions(enabled=True),
        )
        server = MCPServer("crm", auth=settings, auth_server_provider=issuer, log_level="CRITICAL")
        server.add_tool(lambda: "pong", name="ping")
        return server.streamable_http_app()

    monkeypatch.setattr(oauth, "token_folder", lambda: tmp_path / "oauth")
    monkeypatch.setattr(webbrowser, "open", lambda url: httpx2.get(url, follow_redirects=True))
    with serving(make_app) as url:
        issuer.entry = {"url": f"{url}/mcp"}
        yield issuer


@pytest.mark.anyio
async def test_one_sign_in_lasts_and_its_tokens_are_private(issuer, gateway, tmp_path, capfd):
    for _ in range(2):
        async with gateway({"crm": issuer.entry}) as client:
            assert (await call(client, "crm__ping")).content[0].text == "pong"
            expired = issuer.tokens.pop()
            assert (await call(client, "crm__ping")).content[0].text == "pong"
    assert issuer.sign_ins == 1 and expired not in capfd.readouterr().err
    stored = [tmp_path / "oauth", *(tmp_path / "oauth").iterdir()]
    assert [stat.S_IMODE(path.stat().st_mode) for path in stored] == [0o700, 0o600]


@pytest.mark.anyio
async def test_a_refused_sign_in_is_not_asked_again_and_login_mends_it(issuer, gateway, config, monkeypatch):
    monkeypatch.setattr(upstream, "POLL_SECONDS", 0.1)
    issuer.consents = False
    async with gateway({"crm": issuer.entry}) as client:

        async def advised():
            return "--login" in str(await search(client, "ping"))

        async def up():
            return not (await call(client, "crm__ping")).is_error

        await until(advised)
        assert issuer.sign_ins == 1
        issuer.consents = True
        result = CliRunner().invoke(main, ["mcp", str(config(crm=issuer.entry)), "--login"])
        assert result.stdout == "crm: connected, with 1 tool.\n"
        await until(up)


def test_a_client_that_was_registered_by_hand(issuer, config, monkeypatch, free_tcp_port):
    monkeypatch.setenv("CRM_SECRET", "sesame")
    issuer.clients["ours"] = OAuthClientInformationFull(
        client_id="ours",
        client_secret="sesame",
        token_endpoint_auth_method="client_secret_basic",
        redirect_uris=[f"http://localhost:{free_tcp_port}/callback"],
    )
    client = {"CLIENT_ID": "ours", "CLIENT_SECRET": "${env:CRM_SECRET}", "callbackPort": free_tcp_port}
    assert [tool["name"] for tool in load_mcp_servers(config(crm=issuer.entry | {"auth": client}))] == ["ping"]
    assert list(issuer.clients) == ["ours"]
