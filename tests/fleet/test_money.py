"""What searches may send, with real drivers' ledgers and no network."""

import random

import pytest
from django.forms import ValidationError

from experiments import services as experiments
from experiments.launchers import launchers
from fleet.ledger import Answer
from fleet.models import Hold, Spending
from fleet.money import spending
from fleet.providers.base import Proposal, Request
from fleet.providers.openai_api import Usage
from fleet.services import lease_name
from portal import leases
from portal.errors import InvalidArgumentError, NotAllowedError
from portal.prices import Price, PricesField
from portal.services import connections
from runs.models import ModelCall, Transcript
from tests.fleet.test_ledger import seeded

PRICE = {"input": 100, "output": 1000}


@pytest.fixture
def connection(team, site_admin):
    return connections.create_connection(
        actor=site_admin,
        team=team,
        kind="openai",
        name="models",
        address="http://127.0.0.1:9/v1",
        key="",
        model_names=["priced", "unpriced"],
        prices={"priced": PRICE},
    )


@pytest.fixture
def start(team, member, connection):
    version = experiments.copy_example(actor=member, team=team, example="template")

    def start(model="priced", **options):
        version.experiment.team.refresh_from_db()
        options |= {"model": model, "max_candidates": 10_000}
        run = experiments.launch(
            actor=member, version=version, launcher=launchers["fleet"], name="", options=options
        )
        return seeded(run, leases.lend(lease_name(run.pk), "a test", leases.LIFETIME * 100))

    return start


def ask(ledger, count):
    rng = random.Random(0)
    choice, model = ledger.population.choose(0, rng), ledger.plan.models[0]
    return ledger.purse.admit([Request(choice, model, rng, "s" * 100, "p" * 300) for _ in range(count)])


def answer(ledger, request, written=100, reported=True):
    usage = Usage(prompt_tokens=100, completion_tokens=written) if reported else Usage()
    call = ModelCall(model="m", **usage.model_dump(include={"prompt_tokens", "completion_tokens"}))
    call.cost = usage.cost(request.price)
    ledger.exchange([Answer(request, Proposal(None, "prose", (call, Transcript(reply="r" * written))))])


@pytest.mark.parametrize("seed", range(4))
def test_no_order_of_answers_passes_a_cap_or_the_teams_budget(start, team, owner, seed):
    spending.set_budget(actor=owner, team=team, monthly_budget=60)
    rng, ledgers = random.Random(seed), [start(max_cost=20), start(max_total_tokens=30_000), start()]
    flying = []

    while flying or not all(ledger.purse.exhausted for ledger in ledgers):
        ledger = rng.choice(ledgers)
        flying += [(ledger, request) for request in ask(ledger, rng.randint(1, 4))]
        if flying and rng.random() < 0.7:
            ledger, request = flying.pop(rng.randrange(len(flying)))
            answer(ledger, request, rng.choice([request.max_tokens, rng.randint(1, request.max_tokens)]))

    assert ledgers[0].run.cost <= 20
    assert ledgers[1].run.prompt_tokens + ledgers[1].run.completion_tokens <= 30_000
    assert 40 < Spending.objects.get().cost == pytest.approx(sum(ledger.run.cost for ledger in ledgers))
    assert Spending.objects.get().cost <= 60
    assert not Hold.objects.exists()


def test_calls_lost_in_a_crash_and_calls_with_no_usage_still_count(start):
    ledger = start(max_total_tokens=20_000)
    first, second = ask(ledger, 5)
    answer(ledger, first, written=8000, reported=False)
    leases.revoke(lease_name(ledger.run.pk))

    again = type(ledger)(ledger.run.pk, leases.lend(lease_name(ledger.run.pk), "a test", leases.LIFETIME))

    [last] = ask(again, 5)
    assert last.max_tokens < 20_000 - 8000 - second.max_tokens


def test_a_connections_limit_holds_over_runs_and_is_shared(start, connection):
    connection.most_calls = 4
    connection.save()
    greedy, late = start(), start()
    flying = ask(greedy, 8)
    assert (len(flying), ask(late, 8)) == (4, [])

    for request in flying[:2]:
        answer(greedy, request)

    assert (len(ask(greedy, 8)), len(ask(late, 8))) == (0, 2)


def test_the_only_slot_goes_to_each_run_in_turn(start, connection):
    connection.most_calls = 1
    connection.save()
    ledgers, served = [start(), start()], []
    for _ in range(6):
        [(place, [request])] = [(place, got) for place in (0, 1) if (got := ask(ledgers[place], 2))]
        served.append(place)
        answer(ledgers[place], request)

    assert served[1:] == [0, 1, 0, 1, 0]


def test_a_call_with_no_price_costs_unknown_and_cannot_be_capped(start, team, owner, member):
    ledger = start("unpriced")
    answer(ledger, *ask(ledger, 1))
    assert (ledger.run.cost, ledger.run.unpriced_calls, Spending.objects.get().cost) == (None, 1, None)

    with pytest.raises(InvalidArgumentError, match="unpriced has no price"):
        start("unpriced", max_cost=5)
    with pytest.raises(NotAllowedError):
        spending.set_budget(actor=member, team=team, monthly_budget=5)
    spending.set_budget(actor=owner, team=team, monthly_budget=5)
    ledger.purse.refresh(ledger.plan)
    with pytest.raises(InvalidArgumentError, match="unpriced has no price"):
        ask(ledger, 1)


def test_a_private_key_takes_the_teams_price_for_its_address(start, connection):
    [request] = ask(start(base_url=connection.address, api_key="my-own-key"), 1)

    assert request.price == Price(**PRICE)


def test_cached_tokens_and_unlisted_thinking_are_priced():
    usage = Usage(
        prompt_tokens=10, completion_tokens=2, total_tokens=15, prompt_tokens_details={"cached_tokens": 6}
    )

    assert usage.cost(Price(input=1e6, output=1e5, cached_input=1e4)) == pytest.approx(4 + 0.5 + 0.06)


@pytest.mark.parametrize(
    "text", ["org/m:8b  1.5 10\r\n\r\n", "org/m:8b=$1.5,$10", {"org/m:8b": {"input": 1.5, "output": 10}}]
)
def test_prices_are_read_as_people_type_them(text):
    assert PricesField().clean(text) == {"org/m:8b": {"input": 1.5, "output": 10}}


@pytest.mark.parametrize("text", ["m 1", "m -1 2", "m nan 2", "m one two", ["m"], {"m": {"input": 1}}])
def test_a_bad_price_is_refused(text):
    with pytest.raises(ValidationError):
        PricesField().clean(text)


def test_thinking_that_only_the_total_shows_counts_as_written():
    assert Usage(prompt_tokens=10, completion_tokens=5, total_tokens=115).written_tokens == 105
