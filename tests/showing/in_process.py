"""The portal as a WSGI application inside a test's transaction. Nothing commits, so no task is ever sent."""

import contextlib
import socketserver
import threading
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

from django.db import connections
from django.test.client import ClientHandler

from tests.access.walking import undone


def application():
    """Each request is rolled back, so all of them meet the same rows."""
    connection, handler, turn = connections["default"], ClientHandler(), threading.Lock()

    def answer(environ, start_response):
        connections["default"] = connection
        with turn, undone():
            response = handler(environ)
            content = response.getvalue()
        cookies = [("Set-Cookie", cookie.OutputString()) for cookie in response.cookies.values()]
        start_response(f"{response.status_code} {response.reason_phrase}", [*response.items(), *cookies])
        return [content]

    return answer


class Server(socketserver.ThreadingMixIn, WSGIServer):
    request_queue_size = 64


class Quiet(WSGIRequestHandler):
    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving():
    """The address of `application` on a loopback port."""
    connection = connections["default"]
    connection.inc_thread_sharing()
    with make_server("127.0.0.1", 0, application(), Server, Quiet) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
    connection.dec_thread_sharing()
