from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fleet.engine.tuner import perturb
from fleet.plan import Model, Plan
from fleet.providers.base import Proposal, Propose, Provider, Request, Warn
from portal.errors import InvalidArgumentError
from portal.services.connections import Credentials


@asynccontextmanager
async def _open(
    plan: Plan, model: Model, credentials: Credentials | None, warn: Warn
) -> AsyncIterator[Propose]:
    async def propose(request: Request) -> Proposal:
        files = request.choice.parent.files
        for path in request.rng.sample(sorted(files), len(files)):
            if (text := perturb(files[path], request.rng)) is not None:
                return Proposal({**files, path: text})
        raise InvalidArgumentError(f"The tuner only changes numbers, and {plan.filename} has none to change.")

    yield propose


TUNER = Provider("not a language model: it changes numbers at random, for free", _open)
