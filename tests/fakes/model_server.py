"""An OpenAI-compatible model server on loopback.

In a test: `with ModelServer(key="k") as server`. As a process of its own, for benchmarks:
`python -m tests.fakes.model_server --port 0 [--latency MEDIAN]`, which prints its URL.
"""

import argparse
import asyncio
import collections
import contextlib
import random
import threading
import time
import uuid

from aiohttp import web

from tests.fakes.loopback import LoopbackServer
from tests.fakes.model_replies import NumberChanger

LATENCY_SIGMA = 0.8


class ModelServer(LoopbackServer):
    """`key` (None admits anyone), `models`, `reply` and `delay` can be changed while it runs.

    `delay` is in seconds, or a function that gives them. `requests` holds the body of each chat call,
    refused ones too. `reply` runs on the server's loop, so it should not block.
    """

    def __init__(self, *, key=None, reply=None, models=("stub",), port=0, seed=0, keep_requests=True):
        self.key = key
        self.reply = reply or NumberChanger(seed)
        self.models = list(models)
        self.delay = 0
        self.requests = []
        self._port = port
        self._keep_requests = keep_requests
        self._failures = collections.deque()

    def fail_next(self, status, times=1, retry_after=None, message="The server could not answer."):
        """Answer the next chat calls that have the right key and model with an error."""
        self._failures.extend([(status, message, retry_after)] * times)

    def application(self):
        app = web.Application(client_max_size=64 * 2**20)
        app.router.add_post("/v1/chat/completions", self._chat)
        app.router.add_get("/v1/models", self._list_models)
        return app

    @property
    def url(self):
        return f"{self.address}/v1"

    def _refuse_key(self, request):
        header = request.headers.get("Authorization", "")
        if self.key is None or header == f"Bearer {self.key}":
            return None
        # Some providers echo the key, so clients must not pass this message on as it is.
        sent = header.removeprefix("Bearer ")
        return error(401, f"Incorrect API key provided: {sent}.", code="invalid_api_key")

    async def _list_models(self, request):
        if (refusal := self._refuse_key(request)) is not None:
            return refusal
        models = [{"id": name, "object": "model", "created": 0, "owned_by": "tests"} for name in self.models]
        return web.json_response({"object": "list", "data": models})

    async def _chat(self, request):
        body = await request.json()
        if self._keep_requests:
            self.requests.append(body)
        if (refusal := self._refuse_key(request)) is not None:
            return refusal
        if body.get("model") not in self.models:
            return error(404, f"The model `{body.get('model')}` does not exist.", code="model_not_found")
        if not body.get("messages"):
            return error(400, "Missing required parameter: 'messages'.", code="missing_required_parameter")
        if self._failures:
            return error(*self._failures.popleft())
        if self.delay:
            await asyncio.sleep(self.delay() if callable(self.delay) else self.delay)
        return web.json_response(completion(body, self.reply(body)))


def completion(body, text):
    sent = sum(len(message["content"]) for message in body["messages"]) // 4 + 1
    written = len(text or "") // 4 + 1
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": body["model"],
        "choices": [{"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": sent, "completion_tokens": written, "total_tokens": sent + written},
    }


def error(status, message, retry_after=None, code=None):
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return web.json_response(
        {"error": {"message": message, "type": kind, "param": None, "code": code}},
        status=status,
        headers={} if retry_after is None else {"Retry-After": str(retry_after)},
    )


def log_normal_delays(median):
    rng = random.Random(0)
    return lambda: median * rng.lognormvariate(0, LATENCY_SIGMA)


def main():
    parser = argparse.ArgumentParser(description="Serve the model 'stub' on loopback and print its URL.")
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--key", help="the only key to admit (default: any)")
    parser.add_argument("--latency", type=float, metavar="MEDIAN", help="seconds, spread log-normally")
    options = parser.parse_args()
    server = ModelServer(key=options.key, port=options.port, keep_requests=False)
    if options.latency:
        server.delay = log_normal_delays(options.latency)
    with contextlib.suppress(KeyboardInterrupt), server:
        print(server.url, flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
