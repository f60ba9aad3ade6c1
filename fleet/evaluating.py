"""An evaluation worker's turn at the queue."""

import logging
import socket
import time
import uuid
from collections import deque
from dataclasses import asdict
from typing import Any

from django.conf import settings
from django.db import Error as DatabaseError

from fleet import jobs, mishaps, sandbox, stages
from fleet.models import Job, Machine
from fleet.sandbox.machine import kernel
from fleet.shares import Shares
from fleet.slots import Slots
from portal import leases, leaving
from portal.celery import Queue, nudge
from portal.doctor import WorthKnowingError
from portal.errors import InvalidArgumentError, NetworkError, SkerryError
from portal.models import Lease

logger = logging.getLogger(__name__)

TURN_SECONDS = 10  # then the task ends, so that its process can read the broker and be told to stop
LINGER_SECONDS = 1  # a search's next job usually comes sooner than a message about it would
LOOK_SECONDS = 0.1  # how soon a busy slot notices that another team is waiting
BATCH_SECONDS = 0.05
LARGEST_BATCH = 3  # more would leave other slots idle, as a search has only some eight jobs out at once

slots = Slots()
shares = Shares()


def drain() -> None:
    if jobs.teams_waiting() and not mishaps.disk_is_full():
        with slots.in_use(), leases.hold(f"evaluate:{uuid.uuid4().hex}") as lease:
            assert lease  # the name is new
            Turn(lease).run()


class Turn:
    """Quick jobs are claimed and reported several to a transaction, slow ones singly."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._claimed: deque[Job] = deque()
        self._finished: dict[int, dict[str, Any]] = {}
        self._askers: set[tuple[str, int]] = set()
        self._last_evaluator: int | None = None
        self._batch_size = 1
        self._teams: list[int | None] = []
        self._looked_at = 0.0

    def run(self) -> None:
        began = last_worked = time.monotonic()
        while (now := time.monotonic()) - began < TURN_SECONDS and not leaving.is_announced():
            if teams := self._teams_to_try(now):
                team = shares.choose(teams)
                self._hand_over(take=self._batch_size, **{"evaluator__team": team} if teams[1:] else {})
            elif self._finished:
                self._hand_over(take=0)
            if self._claimed:
                while self._claimed:
                    self._evaluate(self._claimed.popleft())
                last_worked = time.monotonic()
                shares.charge(last_worked - now)
            elif now - last_worked > LINGER_SECONDS:
                return
            else:
                time.sleep(jobs.poll_delay(now - last_worked))
        self._hand_over(take=0)
        jobs.nudge_workers()

    def _teams_to_try(self, now: float) -> list[int | None]:
        """Looking takes no write lock. With outcomes to store, a recent look will do."""
        if not self._finished or now - self._looked_at > LOOK_SECONDS:
            self._teams, self._looked_at = jobs.teams_waiting(), now
        return self._teams

    def _hand_over(self, *, take: int, **only: Any) -> None:
        self._claimed += jobs.hand_over(
            self._lease, self._finished, take=take, like=self._last_evaluator, **only
        )
        for task, argument in self._askers:
            nudge(Queue.CONTROL, task, argument)
        self._finished, self._askers = {}, set()

    def _evaluate(self, job: Job) -> None:
        try:
            outcome = mishaps.with_second_chance(lambda: self._attempt(job), clear_up=slots.close)
        except (DatabaseError, NetworkError):
            raise  # the lease lapses, and the job waits for the next worker
        except SkerryError as error:
            self._finished[job.pk] = {"fault": str(error)}
        except Exception as error:
            logger.exception("Could not evaluate job %s", job.pk)
            self._finished[job.pk] = {"fault": f"The worker could not evaluate: {error!r}"}
        else:
            self._finished[job.pk] = vars(outcome)
            self._last_evaluator = job.evaluator_id
            self._batch_size = max(1, min(LARGEST_BATCH, int(BATCH_SECONDS / max(outcome.seconds, 1e-6))))
        if then := job.context.get("then"):
            self._askers.add((then[0], then[1]))

    def _attempt(self, job: Job) -> sandbox.Outcome:
        slot = slots.for_evaluator(job.evaluator_id, holdout=job.is_holdout)
        return slot.evaluate(
            job.files,
            job.filename,
            seconds=job.seconds,
            cancelled=lambda: self._is_unwanted(job),
            fresh=job.is_fresh,
            bars=stages.bars_for(job, slot.spec.contract.thresholds),
        )

    def _is_unwanted(self, job: Job) -> bool:
        """Asked each second of a long evaluation, which must not hold up the rest of its batch."""
        if self._finished or self._claimed:
            self._hand_over(take=0)
            Job.objects.filter(lease=self._lease).exclude(pk=job.pk).update(lease=None)
            self._claimed.clear()
            jobs.wake_a_worker()
        return not Job.objects.filter(pk=job.pk, lease=self._lease).exists()


def describe_this_machine() -> None:
    protections = [asdict(protection) for protection in sandbox.protections(settings.SANDBOX)]
    Machine.objects.update_or_create(host=socket.gethostname(), defaults={"protections": protections})


def check_sandbox() -> str:
    if not settings.SANDBOX:
        raise WorthKnowingError("SKERRY_SANDBOX is off, so evaluators have all of this user's access.")
    if lack := kernel().lacks:
        raise InvalidArgumentError(f"Nothing can be evaluated on this machine: {lack}.")
    if gaps := [protection.detail for protection in sandbox.protections() if not protection.in_force]:
        raise WorthKnowingError(" ".join(gaps))
    return "Every protection is in force."
