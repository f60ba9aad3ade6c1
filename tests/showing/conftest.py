import socket
from urllib.parse import urlsplit

import pytest
from django.core.cache.backends.locmem import LocMemCache

from tests.access.rows_famou import loopback


@pytest.fixture(autouse=True)
def no_calls_out(monkeypatch, settings):
    """Refuses, before anything is sent, all look-ups and connections but to our Famou and our broker."""
    servers = map(urlsplit, filter(None, [loopback().url, settings.REDIS_URL]))
    own, refused = [(server.hostname, server.port or 6379) for server in servers], []
    connect, look_up = socket.socket.connect, socket.getaddrinfo

    def allowed(address):
        if address not in own:
            refused.append(address)
            raise ConnectionRefusedError
        return address

    monkeypatch.setattr(socket.socket, "connect", lambda self, address: connect(self, allowed(address)))
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda *given, **more: look_up(*allowed(given[:2]), *given[2:], **more)
    )
    monkeypatch.setattr("portal.rates.caches", {"rates": LocMemCache("showing", {})})  # in place of Redis
    yield
    assert refused == []
