import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fleet.engine.population import Choice
from fleet.engine.tuner import perturb
from fleet.plan import Model, Plan
from fleet.providers.base import Proposal, Propose, Provider, Warn
from portal.errors import InvalidArgumentError
from portal.services.connections import Credentials


@asynccontextmanager
async def _open(
    plan: Plan, model: Model, credentials: Credentials | None, warn: Warn
) -> AsyncIterator[Propose]:
    async def propose(choice: Choice, rng: random.Random) -> Proposal:
        if (text := perturb(choice.parent.text, rng)) is None:
            raise InvalidArgumentError(
                f"The tuner only changes numbers, and {plan.filename} has none to change."
            )
        return Proposal(text)

    yield propose


TUNER = Provider("not a language model: it changes numbers at random, for free", _open)
