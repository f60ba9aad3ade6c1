"""The evaluator on the portal's workers: the loop on the carrier, scoring through the fleet's queue."""

import asyncio
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from asgiref.sync import sync_to_async
from django.db import Error as DatabaseError
from django.db import close_old_connections

from experiments.famou.hybrid import supervising
from experiments.famou.hybrid.exchange import Exchange
from experiments.famou.hybrid.loop import Answer, Report, Work, evaluate_until_over
from fleet import jobs
from fleet.models import Job
from fleet.sandbox import Outcome
from portal.errors import BackendError, SkerryError
from portal.leases import LeaseLostError
from portal.models import Lease

LONGEST_LOOK_SECONDS = 0.03

# Exchanges wait on the cloud, so they have threads of their own, each with a database connection.
_threads = ThreadPoolExecutor(16, "famou")


class Outcomes:
    """Waits for the jobs of all this process's evaluators with one query."""

    def __init__(self) -> None:
        self._waiting: dict[int, asyncio.Future[dict[str, Any]]] = {}
        self._watcher: asyncio.Task[None] | None = None
        self._latest = 0.0

    async def of(self, job_id: int) -> dict[str, Any]:
        future = self._waiting[job_id] = asyncio.Future[dict[str, Any]]()
        self._latest = time.monotonic()
        if self._watcher is None or self._watcher.done():
            self._watcher = asyncio.create_task(self._watch())
        try:
            return await future
        finally:
            del self._waiting[job_id]

    async def _watch(self) -> None:
        while self._waiting:
            await asyncio.sleep(min(LONGEST_LOOK_SECONDS, jobs.poll_delay(time.monotonic() - self._latest)))
            try:
                found = await sync_to_async(jobs.outcomes)(list(self._waiting))
            except DatabaseError as error:
                found = {job_id: {"fault": repr(error)} for job_id in self._waiting}
            for job_id, outcome in found.items():
                if (future := self._waiting.get(job_id)) and not future.done():
                    future.set_result(outcome)


_outcomes = Outcomes()


async def evaluate(run_id: int, lease: Lease) -> None:
    hybrid = await supervising.startable().select_related("experiment").filter(pk=run_id).afirst()
    if hybrid is None or not supervising.may_restart(hybrid):
        return
    await Job.objects.filter(search=None, context__famou=run_id).adelete()  # what a crash left
    await sync_to_async(supervising.started)(run_id, f"the worker {socket.gethostname()}")
    name = hybrid.experiment.filename

    def turn(report: Report) -> Answer:
        close_old_connections()  # after a restart of the database, each thread's is dead
        return Exchange(run_id, lease).turn(report)

    async def score(work: Work) -> Outcome:
        job = Job(
            evaluator_id=hybrid.evaluator_id,
            filename=name,
            files={name: work.code},
            seconds=work.seconds,
            context={"famou": run_id},
        )
        await sync_to_async(jobs.submit)([job])
        try:
            outcome = await _outcomes.of(job.pk)
        finally:
            await Job.objects.filter(pk=job.pk).adelete()
        if "fault" in outcome:  # not the candidate's fault, so it waits for the restart
            raise BackendError(str(outcome["fault"]))
        return Outcome(**outcome)

    why = "It crashed, and will be started again."
    try:
        exchange = sync_to_async(turn, thread_sensitive=False, executor=_threads)
        await evaluate_until_over(exchange, score, hybrid.max_concurrent)
        why = "The experiment is over."
    except SkerryError as error:
        why = f"{why} {error}"
    except LeaseLostError:
        why = ""
        raise
    finally:
        if why:
            await sync_to_async(supervising.stopped)(run_id, why)
