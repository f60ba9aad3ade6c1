import re

import openai
import pytest

from benchmarks.model import loopback_model
from tests.fakes.model_server import ModelServer

PROGRAM = "x = 1.5\nx = 1.5\nx = 1.5\n"
QUESTION = f"An example:\n```python\ny = 2.5\n```\nImprove this:\n```python\n{PROGRAM}```\n"


@pytest.fixture
def server():
    with ModelServer(key="k") as server:
        yield server


def client(url, key="k"):
    return openai.OpenAI(base_url=url, api_key=key, max_retries=0)


def ask(url, question=QUESTION, key="k", model="stub", **options):
    with client(url, key) as api:
        messages = [{"role": "user", "content": question}]
        return api.chat.completions.create(model=model, messages=messages, **options)


def answer(url, question=QUESTION):
    return ask(url, question).choices[0].message.content


def test_a_completion_fits_the_vendors_schema_and_reports_usage(server):
    server.reply = lambda body: body["messages"][0]["content"].upper()

    completion = openai.types.chat.ChatCompletion.model_validate(ask(server.url, "hello").to_dict())

    assert completion.choices[0].message.content == "HELLO"
    assert completion.usage.total_tokens > completion.usage.prompt_tokens > 0
    assert server.requests == [{"model": "stub", "messages": [{"role": "user", "content": "hello"}]}]


def test_models_are_listed_only_for_the_right_key(server):
    with client(server.url) as api:
        assert [model.id for model in api.models.list()] == ["stub"]
    with client(server.url, "wrong") as api, pytest.raises(openai.AuthenticationError):
        api.models.list()


def test_a_wrong_key_is_refused_and_echoed(server):
    with pytest.raises(openai.AuthenticationError, match="sk-wrong") as refusal:
        ask(server.url, key="sk-wrong")

    assert refusal.value.code == "invalid_api_key"


def test_an_unknown_model_is_not_found(server):
    with pytest.raises(openai.NotFoundError, match="other"):
        ask(server.url, model="other")


def test_scripted_failures_come_in_order_and_then_end(server):
    server.fail_next(429, times=2, retry_after=7, message="Slow down.")
    server.fail_next(503)

    for _ in range(2):
        with pytest.raises(openai.RateLimitError, match="Slow down") as refusal:
            ask(server.url)
        assert refusal.value.response.headers["Retry-After"] == "7"
    with pytest.raises(openai.InternalServerError):
        ask(server.url)
    assert answer(server.url)


def test_a_delay_can_outlast_the_clients_patience(server):
    server.delay = 600

    with pytest.raises(openai.APITimeoutError):
        ask(server.url, timeout=0.05)


def test_the_last_program_comes_back_whole_and_changed(server):
    [program] = re.findall(r"```python\n(.*?)```", answer(server.url), re.DOTALL)

    assert re.fullmatch(r"(x = \S+\n){3}", program)
    assert program != PROGRAM


def test_an_edit_is_given_when_asked_for_and_matches_in_one_place(server):
    for _ in range(5):
        reply = answer(server.url, f"Answer with <<<<<<< SEARCH blocks.\n{QUESTION}")
        [(search, replace)] = re.findall(r"<{7} SEARCH\n(.*)={7}\n(.*)>{7} REPLACE", reply, re.DOTALL)

        assert PROGRAM.find(search) == PROGRAM.rfind(search) >= 0
        assert replace != search


def test_the_same_question_does_not_get_the_same_answer_twice(server):
    body = {"messages": [{"role": "user", "content": QUESTION}]}

    assert len({server.reply(body) for _ in range(2000)}) == 2000


def test_a_separate_process_gives_the_same_answer(server):
    with loopback_model(latency=0.001) as url:
        assert answer(url) == answer(server.url)
