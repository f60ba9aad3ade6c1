"""A mail server and a webhook on loopback, which keep what they are sent."""

import email
import email.policy
import socketserver
import threading

from aiohttp import web

from tests.fakes.loopback import LoopbackServer

SECRET = "s3cret0f0the0address"


class Webhook(LoopbackServer):
    def __init__(self):
        self.received, self.status = [], 200

    def application(self):
        async def receive(request):
            if self.status == 200:
                self.received.append(await request.json())
            return web.Response(status=self.status, text=f"Seen at {request.path}")

        app = web.Application()
        app.router.add_post("/{path:.*}", receive)
        return app

    def url(self, scheme="json"):
        return f"{self.address.replace('http', scheme)}/{SECRET}"


class _Smtp(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 loopback\r\n")
        for line in self.rfile:
            verb = line[:4].upper()
            if verb == b"RCPT":
                self.server.recipients.append(line.decode().partition(":")[2].strip())
            if verb == b"DATA":
                self.wfile.write(b"354 go on\r\n")
                data = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.received.append(email.message_from_bytes(data, policy=email.policy.default))
            self.wfile.write(b"221 bye\r\n" if verb == b"QUIT" else b"250 ok\r\n")


class Mailbox(socketserver.TCPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Smtp)
        self.received, self.recipients = [], []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *exc_info):
        self.shutdown()
        super().__exit__(*exc_info)

    def url(self):
        port = self.server_address[1]
        return f"mailto://127.0.0.1:{port}?smtp=127.0.0.1&from=skerry@example.org&to=team@example.org"
