import asyncio
import random
import socket

import pytest

from fleet.engine.prompts import user_prompt
from fleet.providers import chat
from fleet.providers.base import Request
from portal.errors import AuthError, BackendError, NetworkError
from portal.services.connections import Credentials
from tests.fleet.plans import choice_of, model, plan_with

CHOICE = choice_of("X = 1.5\n")


@pytest.fixture
def waits(monkeypatch):
    """The seconds that each retry would have waited."""
    asked, real = [], chat._wait
    monkeypatch.setattr(chat, "_wait", lambda state: asked.append(real(state)) or 0)
    return asked


def propose(server, *, between=(), address=None, key=None, warn=lambda message: None, **plan):
    """The last of one proposal, and one more after each function in `between`."""

    async def ask():
        credentials = Credentials(address or server.url, key or server.key)
        name, temperature = plan.pop("model", "stub"), plan.pop("temperature", None)
        asked, prompt = model(name, temperature=temperature), user_prompt(CHOICE, plan_with())
        request = Request(CHOICE, asked, random.Random(0), "Improve.", prompt)
        async with chat.CHAT.open(plan_with(**plan), asked, credentials, warn) as ask_model:
            proposal = await ask_model(request)
            for step in between:
                step()
                proposal = await ask_model(request)
            return proposal

    return asyncio.run(ask())


def test_a_call_sends_only_the_options_that_are_set_and_counts_its_tokens(model_server):
    proposal = propose(model_server, temperature=0.0)

    [request] = model_server.requests
    assert request.keys() == {"model", "messages", "temperature"}
    assert proposal.files["init.py"].startswith("X = ")
    assert proposal.call[0].prompt_tokens > 0


@pytest.mark.parametrize("status", [429, 500, 503])
def test_a_busy_server_is_tried_again_after_growing_waits(model_server, waits, status):
    model_server.fail_next(status, times=4)
    warnings = []

    assert propose(model_server, warn=warnings.append).files
    assert waits == sorted(waits)
    assert waits[-1] >= 4
    assert f"HTTP {status}" in warnings[0]


def test_retry_after_is_respected(model_server, waits):
    model_server.fail_next(429, retry_after=42)

    propose(model_server)

    assert waits == [42]


def test_a_server_that_keeps_failing_ends_with_its_own_message(model_server, waits):
    model_server.fail_next(500, times=99, message="The GPU is on fire")

    with pytest.raises(BackendError, match="The GPU is on fire"):
        propose(model_server)


def test_a_model_that_has_answered_gets_more_tries(model_server, waits):
    assert propose(model_server, between=[lambda: model_server.fail_next(503, times=8)]).files


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"key": "sk-a-wrong-key"}, AuthError, r"Incorrect API key provided: \[key\]"),
        ({"model": "retired"}, BackendError, "`retired` does not exist"),
    ],
)
def test_a_wrong_key_or_model_is_final_at_once(model_server, options, error, message):
    with pytest.raises(error, match=message):
        propose(model_server, **options)

    assert len(model_server.requests) == 1


def test_a_silent_or_absent_server_is_a_network_error(model_server, waits):
    model_server.delay = 60
    with pytest.raises(NetworkError, match="in time"):
        propose(model_server, model_timeout_seconds=0.02)

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(NetworkError, match="cannot be reached"):
            propose(model_server, address=f"http://127.0.0.1:{closed.getsockname()[1]}/v1")


def test_one_refused_prompt_costs_one_candidate_unless_the_model_has_never_answered(model_server):
    def refuse():
        model_server.fail_next(400, message="Too long")

    assert "Too long" in propose(model_server, between=[refuse]).problem
    refuse()
    with pytest.raises(BackendError, match="Too long"):
        propose(model_server)


def test_a_reply_without_content_is_kept_as_an_unusable_proposal(model_server):
    model_server.reply = lambda body: None

    proposal = propose(model_server)

    assert (proposal.files, proposal.call[1].reply) == (None, "")
