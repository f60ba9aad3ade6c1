"""The hybrid evaluator's loop, the same on the portal's workers and on a user's machine. Free of Django."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Annotated

from pydantic import BaseModel, Field

from fleet.sandbox import Outcome
from portal.errors import NetworkError

IDLE_SECONDS = 5  # between polls that find nothing, and between heartbeats
MOST_CONCURRENT = 8

Id = Annotated[int, Field(ge=1, le=2**62)]


class Work(BaseModel):
    id: int
    code: str
    seconds: float


class Scored(BaseModel):
    id: Id
    outcome: Outcome


class Report(BaseModel):
    scored: list[Scored] = []
    running: list[Id] = Field(default=[], max_length=MOST_CONCURRENT)
    wanted: int = Field(default=0, ge=0, le=MOST_CONCURRENT)


class Answer(BaseModel):
    work: list[Work] = []
    over: bool = False


async def evaluate_until_over(
    exchange: Callable[[Report], Awaitable[Answer]], score: Callable[[Work], Awaitable[Outcome]], at_once: int
) -> None:
    """Hand in results and take more work the moment an evaluation ends, and otherwise every few seconds."""

    async def scoring(work: Work) -> Scored:
        return Scored(id=work.id, outcome=await score(work))

    running: dict[int, asyncio.Task[Scored]] = {}
    scored: list[Scored] = []
    try:
        while True:
            scored += [running.pop(key).result() for key, task in list(running.items()) if task.done()]
            try:
                answer = await exchange(
                    Report(scored=scored, running=list(running), wanted=at_once - len(running))
                )
            except NetworkError:
                answer = Answer()  # the results are offered again
            else:
                scored = []
            if answer.over:
                return
            running |= {work.id: asyncio.create_task(scoring(work)) for work in answer.work}
            if running:
                await asyncio.wait(
                    running.values(), timeout=IDLE_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
            else:
                await asyncio.sleep(IDLE_SECONDS)
    finally:
        for task in running.values():
            task.cancel()
        await asyncio.gather(*running.values(), return_exceptions=True)
