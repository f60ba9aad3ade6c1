"""One turn of an evaluator with the cloud. It runs in the portal, so the key never leaves it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from django.utils import timezone

from experiments.famou import accounts, configs, following, replies, timing
from experiments.famou.cloud import NOT_RUNNING, Cloud, code_of, is_passing
from experiments.famou.hybrid import records
from experiments.famou.hybrid.loop import IDLE_SECONDS, Answer, Report, Scored, Work
from experiments.famou.models import Hybrid, Task
from fleet.sandbox import Outcome
from portal import leases
from portal.errors import SkerryError
from portal.models import Lease
from runs.models import ENDED, RunState
from runs.recorder import Recorder, recording

LONGEST_RETRY_SECONDS = 60
FETCH_ATTEMPTS = 3
HEARD_PRECISION = timedelta(seconds=IDLE_SECONDS)


class Exchange:
    def __init__(self, run_id: int, lease: Lease) -> None:
        self.lease = lease
        self.experiment = (
            following.experiments().defer("prompt", "manifest", "rows", "ranking").get(pk=run_id)
        )
        self.hybrid: Hybrid = self.experiment.hybrid
        self.open_tasks = self.hybrid.tasks.filter(due_at__isnull=False)
        self.name = f"skerry_{run_id}"  # the same after a restart, so that its tasks stay its own

    def turn(self, report: Report) -> Answer:
        """Store results, deliver them, send heartbeats and fetch work. Raises if the lease is lost."""
        if report.scored:
            with self._writing() as recorder:
                for scored in report.scored:
                    self._store(recorder, scored)
        if self.experiment.run.state in ENDED:
            return Answer(over=True)
        if not self.experiment.exp_id:
            return Answer()
        trouble = None
        try:
            cloud = accounts.cloud_of(self.experiment)
            self._deliver(cloud)
            self._talk(cloud, report)
        except SkerryError as error:
            if code_of(error) != NOT_RUNNING:
                trouble = error
            elif self.experiment.run.state == RunState.RUNNING:  # only the status says if it is over
                following.poll_soon(self.experiment.pk)
        self._note(trouble)
        ready = self.open_tasks.filter(status="", code__isnull=False).exclude(pk__in=report.running)
        tasks = ready.order_by("pk")[: report.wanted]
        return Answer(work=[Work(id=task.pk, code=task.code or "", seconds=task.seconds) for task in tasks])

    @contextmanager
    def _writing(self) -> Iterator[Recorder]:
        with recording(self.experiment.pk) as recorder:
            leases.check(self.lease)
            yield recorder

    def _store(self, recorder: Recorder, scored: Scored) -> None:
        outcome = scored.outcome
        if task := self.open_tasks.filter(pk=scored.id, status="").first():
            if task.code is not None:
                records.add_scored(recorder, {self.experiment.filename: task.code}, outcome, "Famou")
            task.status, task.result = records.encode(outcome)
            task.code, task.failures, task.due_at = None, 0, timezone.now()
            task.save()
            verdict = f"score {outcome.score}" if outcome.valid else f"invalid: {outcome.error}"
            records.trace(recorder, f"Evaluated {task} in {outcome.seconds:.3g} s, {verdict}")

    def _submit(self, cloud: Cloud, tasks: list[Task]) -> None:
        entries = [
            {
                "evaluation_id": task.evaluation_id,
                "exp_id": self.experiment.exp_id,
                "status": task.status or "RUNNING",
                "result": task.result or None,
            }
            for task in tasks
        ]
        cloud.send(
            lambda sdk: sdk.evaluation_submit_result([{"evaluator": self.name, "evalution_info": entries}])
        )

    def _deliver(self, cloud: Cloud) -> None:
        """One result to a call, so that one which the cloud refuses holds up no other."""
        for task in self.open_tasks.filter(due_at__lte=timezone.now()).exclude(status="").order_by("due_at"):
            try:
                self._submit(cloud, [task])
            except SkerryError as error:
                if code_of(error) == NOT_RUNNING:
                    return
                if not (code_of(error) and self._is_settled(cloud, task)):
                    self._postpone(task, f"Could not deliver {task}. {error}")
                    if error.details.get("silent"):
                        raise
                    continue
                said = f"Famou already has a result for {task}"
            else:
                said = f"Delivered {task}"
            with recording(self.experiment.pk) as recorder:  # true even if the lease is lost
                self.open_tasks.filter(pk=task.pk).update(due_at=None)
                records.trace(recorder, said)
                if self.hybrid.starts > 1:  # it works, so its next restart need not be put off
                    Hybrid.objects.filter(pk=self.hybrid.pk).update(starts=1)

    def _is_settled(self, cloud: Cloud, task: Task) -> bool:
        """After a lost reply, the cloud may refuse the same result as a duplicate."""
        exp_id = self.experiment.exp_id
        try:
            found = cloud.ask(replies.Assignment, lambda sdk: sdk.evaluation_get(task.evaluation_id, exp_id))
        except SkerryError:
            return False
        return found.status == task.status

    def _postpone(self, task: Task, why: str) -> None:
        due_at = timing.after(IDLE_SECONDS / 2, task.failures, LONGEST_RETRY_SECONDS)
        with self._writing() as recorder:
            self.open_tasks.filter(pk=task.pk).update(due_at=due_at, failures=task.failures + 1)
            if task.failures < 10 or task.failures % 60 == 0:
                records.trace(recorder, why)

    def _talk(self, cloud: Cloud, report: Report) -> None:
        if not Lease.objects.filter(pk=self.lease.pk).exists():
            raise leases.LeaseLostError(self.lease.name)
        unscored = list(self.open_tasks.filter(status=""))
        held_over = [task for task in unscored if task.pk not in report.running]
        try:
            if (room := report.wanted - len(held_over)) > 0:
                held_over += self._take(cloud, room)
        except SkerryError as error:
            if unscored and not error.details.get("silent"):  # as during a pause: the work in hand goes on
                with suppress(SkerryError):
                    self._submit(cloud, unscored)
            raise
        finally:
            for task in held_over:
                if task.code is None and task.due_at and task.due_at <= timezone.now():
                    self._fetch(cloud, task)
        if unscored:
            self._submit(cloud, unscored)

    def _take(self, cloud: Cloud, room: int) -> list[Task]:
        exp_id = self.experiment.exp_id
        data = cloud.send(lambda sdk: sdk.evaluation_assign(exp_id, self.name, room))
        assigned = cloud.read(replies.Assignments, data or {}).evaluations
        if not (assigned or cloud.warnings):
            return []
        if assigned and self.experiment.run.state == RunState.QUEUED:
            following.poll_soon(self.experiment.pk)
        new = []
        with recording(self.experiment.pk) as recorder:  # a successor must know of them, lease or no lease
            following.pass_on(recorder, cloud.warnings)
            for each in assigned:
                seconds = each.timeout if each.timeout and each.timeout > 0 else configs.TEST_SECONDS
                task, created = self.hybrid.tasks.get_or_create(
                    defaults={"url": each.program.url, "code": each.program.code or None, "seconds": seconds},
                    evaluation_id=each.evaluation_id,
                )
                if created:
                    new.append(task)
                    records.trace(recorder, f"Assigned {task}, with {seconds:g} s")
                elif task.status:  # asked again, so the stored result is sent again
                    self.hybrid.tasks.filter(pk=task.pk).update(due_at=timezone.now())
                else:  # the first link may have expired
                    self.hybrid.tasks.filter(pk=task.pk).update(url=each.program.url)
                if named := ", ".join(each.program.dependencies):
                    following.pass_on(
                        recorder,
                        [
                            f"Famou names packages for its candidates: {named:.300}. Skerry installs only "
                            "what the experiment's requirements.txt lists."
                        ],
                    )
        return new

    def _fetch(self, cloud: Cloud, task: Task) -> None:
        try:
            self.open_tasks.filter(pk=task.pk, status="").update(code=cloud.program(task.url))
        except SkerryError as error:
            if (task.url and is_passing(error)) or task.failures + 1 < FETCH_ATTEMPTS:
                self._postpone(task, f"Could not fetch {task}. {error}")
            else:
                with self._writing() as recorder:
                    self._store(recorder, Scored(id=task.pk, outcome=Outcome(error=f"Not fetched. {error}")))

    def _note(self, trouble: SkerryError | None) -> None:
        hybrid, now = self.hybrid, timezone.now()
        kind = trouble.error_type if trouble else ""
        stale = not trouble and (hybrid.heard_at is None or hybrid.heard_at < now - HEARD_PRECISION)
        if stale or kind != hybrid.trouble_type:
            with self._writing() as recorder:
                if kind != hybrid.trouble_type:
                    records.trace(recorder, str(trouble or "Famou answers again."))
                Hybrid.objects.filter(pk=hybrid.pk).update(
                    trouble=str(trouble or ""),
                    trouble_type=kind,
                    heard_at=hybrid.heard_at if trouble else now,
                )
