"""The contract between a search and whatever proposes its candidates."""

import random
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from fleet.engine.programs import Choice, Files
from fleet.plan import Model, Plan
from portal.plugins import Registry
from portal.prices import Price
from portal.services.connections import Credentials
from runs.models import ModelCall, Transcript


@dataclass(eq=False)
class Request:
    choice: Choice
    model: Model
    rng: random.Random
    system: str = ""
    prompt: str = ""
    """Empty for a built-in model, which works from the choice."""
    max_tokens: int | None = None
    price: Price | None = None


@dataclass(frozen=True)
class Proposal:
    files: Files | None
    problem: str = ""
    """Why there are none."""
    call: tuple[ModelCall, Transcript] | None = None


Propose = Callable[[Request], Awaitable[Proposal]]
"""Raises a SkerryError when the model cannot go on."""

Warn = Callable[[str], None]
"""Called by a proposal that is about to wait and try again. Pausing the run abandons such a proposal."""


@dataclass(frozen=True)
class Provider:
    label: str
    open: Callable[[Plan, Model, Credentials | None, Warn], AbstractAsyncContextManager[Propose]]
    connection_kind: str | None = None
    """None for a built-in model, which users choose by the provider's name."""


providers = Registry("model provider", Provider)
