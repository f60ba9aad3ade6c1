"""What every step of a station job shares: its lease, its writes and its cadence."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from django.utils import timezone

from ideasearch.keys import redactor
from ideasearch.magnus.diagnosis import Diagnosis
from ideasearch.magnus.station import Station
from ideasearch.models import Stage, StationJob
from ideasearch.recipe import HEAVY_CALLS
from portal import leases
from portal.errors import InvalidArgumentError, SkerryError
from portal.limits import Limit
from portal.models import Lease
from runs.models import Run
from runs.recorder import Recorder, recording

POLL_SECONDS = Limit("SKERRY_MAGNUS_POLL_SECONDS", 120, "seconds")
HEAVY_POLL_SECONDS = Limit("SKERRY_MAGNUS_HEAVY_POLL_SECONDS", 600, "seconds")
FIRST_POLL_SECONDS = 2
SOON = timedelta(seconds=30)
EVALUATOR_LOG_LENGTH = 8000


def poll_delay(age: timedelta, planned: int | None) -> timedelta:
    """A tenth of the job's age, so that its end is noticed at most a tenth late."""
    longest = HEAVY_POLL_SECONDS if (planned or 0) > HEAVY_CALLS else POLL_SECONDS
    return timedelta(seconds=min(longest.value, max(FIRST_POLL_SECONDS, age.total_seconds() / 10)))


def forget_diary_score(run: Run) -> None:
    """It is rounded and belongs to no candidate, so it stands in only while the job runs."""
    if not run.candidate_count:
        run.best_score = None


class Step:
    def __init__(self, job: StationJob, lease: Lease) -> None:
        self.job = job
        self.lease = lease

    @cached_property
    def station(self) -> Station:
        station = Station.of(self.job.connection)
        if station.address != self.job.address:
            raise InvalidArgumentError(f"The connection no longer points to {self.job.address}.")
        return station

    @contextmanager
    def saving(self, **changes: Any) -> Iterator[Recorder]:
        """Change the job and its run together, unless another worker has taken over."""
        with recording(self.job.pk) as recorder:
            leases.check(self.lease)
            StationJob.objects.filter(pk=self.job.pk).update(**changes)
            yield recorder
            if changes.get("stage") == Stage.DONE:
                forget_diary_score(recorder.run)
        vars(self.job).update(changes)

    def save(self, **changes: Any) -> None:
        with self.saving(**changes):
            pass

    def next_look(self, *, soon: bool = False) -> datetime:
        now = timezone.now()
        delay = poll_delay(now - self.job.run.created_at, self.job.run.planned)
        return now + (min(delay, SOON) if soon else delay)

    def fail(self, error: SkerryError) -> None:
        with self.saving(stage=Stage.DONE) as recorder:
            recorder.fail(error)

    @cached_property
    def redact(self) -> Callable[[str], str]:
        return redactor(self.job.pk)

    def with_evaluator_log(self, diagnosis: Diagnosis) -> dict[str, Any]:
        if diagnosis.evaluator_job:
            try:
                log = self.redact(self.station.log(diagnosis.evaluator_job).logs)
            except SkerryError as error:
                log = f"The log could not be fetched. {error}"
            diagnosis.evaluator_log = log[-EVALUATOR_LOG_LENGTH:]
        return diagnosis.model_dump()
