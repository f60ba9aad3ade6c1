"""From an experiment's folder to an experiment on Famou: preview, local test, upload and create."""

import contextlib
import time
from typing import Any

from django.db.models import QuerySet

from experiments.famou import accounts, configs, costs, orders
from experiments.famou.cloud import Cloud, code_of
from experiments.famou.configs import Bundle
from experiments.famou.hybrid import records, supervising
from experiments.famou.models import BACKEND, DELETED, CloudExperiment, Hybrid, Place
from experiments.famou.orders import Errand, NotYetError
from experiments.famou.replies import Summary
from experiments.models import Version
from fleet import jobs
from fleet.models import Job
from fleet.sandbox import Outcome
from portal.errors import InvalidArgumentError, SkerryError
from portal.models import Team, User
from portal.previews import Preview
from runs.models import ENDED, Run
from runs.recorder import Recorder, recording
from runs.services import create_run

QUICK_TEST_SECONDS = 5
HERE_WARNING = (
    "The evaluator runs on your own machine. A closed terminal or a reclaimed sandbox stops it, "
    "and the portal cannot start it again."
)


def named(team: Team) -> QuerySet[CloudExperiment]:
    """The team's experiments that hold a name on Famou, or are about to."""
    mine = CloudExperiment.objects.filter(run__team=team).exclude(run__backend_status=DELETED)
    return mine.exclude(exp_id="", run__state__in=ENDED)


def suggest_name(team: Team, title: str, cloud: Cloud | None = None) -> str:
    taken = set(named(team).values_list("name", flat=True))
    with contextlib.suppress(SkerryError):  # the estimate reports what is wrong
        taken |= {each.name for each in (cloud.experiments() if cloud else [])}
    return configs.suggest_name(title, taken)


def test_notes(version: Version) -> list[str]:
    if version.config.cloud_type != "hybrid":
        return []
    try:
        return [configs.describe_timeouts(Bundle.of(version.files, version.config_path).document)]
    except InvalidArgumentError as error:
        return [str(error)]


def preview(actor: User, version: Version, title: str, options: dict[str, Any]) -> Preview:
    team, here = version.experiment.team, options["evaluator_on"] == Place.HERE
    visit = accounts.visit(actor, team, options)
    seed, *others = options["seeds"] or [{}]
    if others:
        raise InvalidArgumentError(
            "Famou starts from one program. Choose one candidate, or fork to the fleet."
        )
    bundle = Bundle.of(
        version.files_with(seed), version.config_path, configs.mode_for(options), visit.most_evaluation_hours
    )
    if not here:
        version.require_evaluator()
    name = options["cloud_name"] or suggest_name(team, title, visit.cloud)
    address = visit.cloud.credentials.address
    _refuse_repeat(actor, version, seed, address, name, suggested=not options["cloud_name"])
    estimate = visit.cloud.estimate(configs.dump(bundle.document))
    mode = "hybrid" if bundle.hybrid else "normal"
    facts = {
        "cloud_name": name,
        "address": address,
        "mode": mode,
        "evaluator_on": Place(options["evaluator_on"] or Place.PORTAL).value if bundle.hybrid else None,
        "max_iterations": bundle.config.evolve_config.max_iterations,
        **(configs.timeouts(bundle.document) if bundle.hybrid else {}),
        "upload": list(bundle.files),
        "uploaded_config": configs.dump(bundle.document).strip(),
        **costs.affordable(estimate),
    }
    return Preview(
        f"Upload {len(bundle.files):,} files to Famou and start {name} in {mode} mode, "
        f"for {costs.phrase(estimate)}?",
        facts,
        [*bundle.warnings, *visit.cloud.warnings, *[HERE_WARNING] * here],
        {"bundle": bundle, "chosen_name": name, "seed_files": seed},
    )


def _refuse_repeat(
    actor: User, version: Version, seed: dict[str, str], address: str, name: str, *, suggested: bool
) -> None:
    """This is what makes a second click, or a command repeated after a lost reply, harmless."""
    others = named(version.experiment.team).filter(address=address)
    if other := others.filter(name=name).first():
        raise InvalidArgumentError(f"Run {other.pk} already has the cloud name {name}.", run=other.pk)
    going = others.filter(run__pin__version=version, run__created_by=actor).exclude(run__state__in=ENDED)
    if suggested and (other := next((each for each in going if each.run.pin.seed == seed), None)):
        raise InvalidArgumentError(
            f"Your run {other.pk} of these same files is still going. "
            "To start another beside it, give it a cloud name (--cloud-name).",
            run=other.pk,
        )


def launch(actor: User, version: Version, title: str, options: dict[str, Any]) -> Run:
    team = Team.objects.select_for_update(no_key=True).get(pk=version.experiment.team_id)
    bundle: Bundle = options["bundle"]
    connection, name = accounts.choose(actor, team, options), options["chosen_name"]
    _refuse_repeat(
        actor, version, options["seed_files"], connection.address, name, suggested=not options["cloud_name"]
    )
    run = create_run(actor=actor, team=team, name=title, backend=BACKEND, planned=None)
    experiment = CloudExperiment.objects.create(
        run=run,
        connection=connection,
        address=connection.address,
        name=name,
        config=configs.dump(bundle.document),
        prompt=version.text(bundle.config.system_message),
        manifest=[{"path": file.path, "size": file.size, "hash_code": ""} for file in bundle.files.values()],
        max_iterations=bundle.config.evolve_config.max_iterations,
    )
    if bundle.hybrid:
        Hybrid.objects.create(
            experiment=experiment,
            place=options["evaluator_on"] or Place.PORTAL,
            evaluator=version.evaluator,
            max_concurrent=options["max_concurrent"] or 1,
            test_seconds=options["test_timeout"] or configs.TEST_SECONDS,
        )
    orders.place(Recorder(run), "create")
    orders.wake(run.pk)
    return run


def record_test(run_id: int, outcome: Outcome) -> None:
    """Keep a passed local test, with the seed as the first candidate. A failed one is an error."""
    configs.require_valid(outcome)
    with recording(run_id) as recorder:
        if Hybrid.objects.filter(pk=run_id, tested=False).update(tested=True):
            experiment = recorder.run.famou
            seed = recorder.run.pin.text(experiment.filename)
            records.add_scored(recorder, {experiment.filename: seed}, outcome, "seed")
            recorder.log(configs.describe_test(outcome.score, outcome.seconds, experiment.document))


class Create(Errand, kind="create"):
    def attempt(self) -> None:
        if self.order.sent_at:
            if found := self._find():
                return self._created(found.exp_id)
            self.be_patient()
            if self.order.accepted:
                raise NotYetError
        self._pass_local_test()
        if "file_id" not in self.order.details:
            self._upload()
        name, file_id = self.experiment.name, self.order.details["file_id"]
        try:
            data = self.send(lambda sdk: sdk.experiment_create(name, file_id))
        except SkerryError as error:
            if code_of(error) and self.order.sent_at and (found := self._find()):  # the first try did arrive
                return self._created(found.exp_id)
            raise
        if not (isinstance(data, dict) and data.get("expId")):
            raise NotYetError
        return self._created(str(data["expId"]))

    def give_up(self, recorder: Recorder, error: SkerryError) -> None:
        if not self.is_overtaken():
            recorder.fail(error)

    def _find(self) -> Summary | None:
        """Each order uploads a package of its own, so the package's id marks the experiment."""
        for listed in self.cloud.experiments():
            unsure = not listed.file_id and listed.name == self.experiment.name
            if (self.cloud.status(listed.exp_id) if unsure else listed).file_id == self.order.details[
                "file_id"
            ]:
                return listed
        return None

    def _created(self, exp_id: str) -> None:
        self.finish(f"Created on Famou as {exp_id}.", exp_id=exp_id, file_id=self.order.details["file_id"])
        supervising.wake(self.experiment.pk)

    def _upload(self) -> None:
        version, mode = self.experiment.run.pin.version, self.experiment.document.get("cloud_type", "normal")
        bundle = Bundle.of(version.files_with(self.experiment.run.pin.seed), version.config_path, mode)
        package = self.cloud.upload(bundle.files.values())
        self.remember(file_id=package.file_id)
        if package.files:
            manifest = [file.model_dump() for file in package.files]
            CloudExperiment.objects.filter(pk=self.experiment.pk).update(manifest=manifest)

    def _pass_local_test(self) -> None:
        hybrid = getattr(self.experiment, "hybrid", None)
        if hybrid is None or hybrid.tested:
            return
        if hybrid.place == Place.HERE:
            raise NotYetError
        if not Job.objects.filter(pk=self.order.details.get("job")).exists():
            name = self.experiment.filename
            files = {name: self.experiment.run.pin.text(name)}
            job = Job(evaluator=hybrid.evaluator, filename=name, files=files, seconds=hybrid.test_seconds)
            jobs.submit([job])
            self.remember(job=job.pk)
            deadline = time.monotonic() + QUICK_TEST_SECONDS  # most end long before the next sweep
            while not jobs.outcomes([job.pk]) and time.monotonic() < deadline:
                time.sleep(0.1)
        job_id = self.order.details["job"]
        if not (outcome := jobs.outcomes([job_id]).get(job_id)):
            raise NotYetError
        record_test(
            self.experiment.pk, Outcome(error=outcome["fault"]) if "fault" in outcome else Outcome(**outcome)
        )
        Job.objects.filter(pk=job_id).delete()
