"""Serve an ASGI app from a thread."""

import socket
import threading
from contextlib import contextmanager

import uvicorn


@contextmanager
def serving(make_app, listener=None):
    """`make_app` is given the URL. Without a `listener`, it is served on a free port of loopback."""
    listener = listener or socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}" if listener.family == socket.AF_INET else None
    server = uvicorn.Server(uvicorn.Config(make_app(url), log_level="critical", timeout_graceful_shutdown=1))
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    try:
        yield url
    finally:
        server.should_exit = True
        thread.join()
