"""The socket that a server listens on."""

import socket
from collections.abc import Callable

from toolsift.errors import ToolsiftError


def listen(host: str, port: int, check: Callable[[str], None] = lambda _: None) -> socket.socket:
    """`check` can refuse the host's IP address before anything listens on it."""
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        check(str(address[0]))
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise ToolsiftError(f"Cannot listen on {host}, port {port}: {error}") from error


def host_of(listener: socket.socket) -> str:
    address: str = listener.getsockname()[0]
    return f"[{address}]" if listener.family == socket.AF_INET6 else address


def url_of(listener: socket.socket) -> str:
    return f"http://{host_of(listener)}:{listener.getsockname()[1]}"
