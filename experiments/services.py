from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from django.db import transaction

from experiments import bundled
from experiments.config import read_config, read_text
from experiments.folders import Folder
from experiments.foreign.keys import without_keys
from experiments.launchers import Launcher, launchers
from experiments.models import Experiment, Pin, Version
from fleet import jobs, sandbox
from fleet.models import Evaluator, Grant, Job
from portal import blobs
from portal.errors import InvalidArgumentError
from portal.files import Incoming, safe_path, text_file
from portal.limits import CANDIDATE_BYTES
from portal.models import Role, Team, User
from portal.previews import Preview
from portal.services.access import audit, choose_team, require_role, require_site_admin, teams_where
from runs import forking
from runs.models import Level, Run
from runs.recorder import recording

MOST_LEFT_OUT_LISTED = 100


def save_folder(*, actor: User, team: Team, name: str, folder: Folder, note: str = "Uploaded") -> Version:
    """A new experiment, or the next version of the team's experiment of that name if anything differs."""
    require_role(actor, team, Role.MEMBER)
    files = without_keys(folder.files, folder.config_path)
    _check(files, folder.config_path)
    manifest = blobs.store(files)
    with transaction.atomic():
        if_new: dict[str, Any] = {"grant": Grant.objects.create}
        experiment, _ = Experiment.objects.select_for_update().get_or_create(if_new, team=team, name=name)
        return _add_version(actor, experiment, manifest, folder.config_path, note, folder.left_out)


def own_name(*, actor: User, team: Team, name: str) -> str:
    """Teammates' folders are often named alike. Only a name given on purpose adds to another's experiment."""
    first_versions = Version.objects.filter(experiment__team=team, experiment__name=name, number=1)
    if first_versions.exclude(created_by=actor).exists():
        return f"{name[:80]} ({actor.username[:37]})"
    return name


def copy_example(*, actor: User, team: Team, example: str, name: str = "") -> Version:
    require_role(actor, team, Role.MEMBER)
    folder, name = bundled.folder(example), name or example
    if team.experiments.filter(name=name).exists():
        raise InvalidArgumentError(f"The team already has an experiment named {name!r}. Choose another name.")
    return save_folder(actor=actor, team=team, name=name, folder=folder, note=f"Copied from {example}")


@transaction.atomic
def edit_file(
    *, actor: User, experiment: Experiment, path: str, text: str | None, based_on: int | None
) -> Version:
    """Write a file, or with None delete it. Refused if the file has changed since the version `based_on`."""
    require_role(actor, experiment.team, Role.MEMBER)
    experiment = Experiment.objects.select_for_update().get(pk=experiment.pk)
    path, latest = safe_path(path), experiment.version()
    manifest = dict(latest.evaluator.files)
    if based_on and experiment.version(based_on).evaluator.files.get(path) != manifest.get(path):
        raise InvalidArgumentError(
            f"{path} has changed since version {based_on}. Copy your text, and open it again."
        )
    old = manifest.pop(path, None)
    if text is not None:
        file = text_file(path, text, executable=bool(old and old["executable"]))
        CANDIDATE_BYTES.check(file.size, path)
        manifest |= blobs.store(without_keys({path: file}, latest.config_path))
    elif old is None:
        raise InvalidArgumentError(f"There is no file {path!r} to delete.")
    # The rules of an upload hold for an edit too.
    folder = Folder.from_files(blobs.as_files(manifest).values(), latest.config_path)
    if folder.left_out:
        raise InvalidArgumentError(f"Skerry leaves {folder.left_out[0]} out of experiments.")
    _check(folder.files, folder.config_path)
    note = f"{'Deleted' if text is None else 'Edited' if old else 'Added'} {path}"
    return _add_version(actor, experiment, manifest, folder.config_path, note, [])


def _check(files: Mapping[str, Incoming], config_path: str) -> None:
    read_config(files, config_path)
    if "requirements.txt" in files:
        sandbox.parse_requirements(read_text(files, "requirements.txt"))


def _add_version(
    actor: User,
    experiment: Experiment,
    manifest: blobs.Manifest,
    config_path: str,
    note: str,
    left_out: list[str],
) -> Version:
    latest = experiment.versions.first()
    if latest and (latest.evaluator.files, latest.config_path) == (manifest, config_path):
        return latest
    files = blobs.as_files(manifest)
    config = read_config(files, config_path)
    experiment.latest_number += 1
    experiment.save()
    version = experiment.versions.create(
        number=experiment.latest_number,
        evaluator=Evaluator.objects.create(
            files=manifest,
            entry=config.evaluator,
            limits=config.skerry.limits,
            contract=config.contract(files),
            grant=experiment.grant,
            team=experiment.team,
            worker_label=config.skerry.worker_label or "",
            repeats=config.skerry.repeats,
            holdout=config.skerry.holdout or "",
        ),
        config_path=config_path,
        left_out=left_out[:MOST_LEFT_OUT_LISTED],
        note=note,
        created_by=actor,
    )
    audit(actor, "experiment.save", version, team=experiment.team, detail=note)
    return version


@transaction.atomic
def set_grant(
    *, actor: User, experiment: Experiment, network: bool, gpu: bool, read_paths: list[str]
) -> None:
    require_site_admin(actor)
    grant = experiment.grant
    grant.network, grant.gpu, grant.read_paths = network, gpu, read_paths
    grant.save()
    audit(actor, "experiment.grant", experiment, team=experiment.team, detail=str(grant))


@transaction.atomic
def evaluate(
    *,
    actor: User,
    version: Version,
    program: str = "",
    texts: Mapping[str, str] | None = None,
    seconds: float | None = None,
) -> Job:
    """Ask the workers to score one program: the seed, but for the main text or the files that are given."""
    require_role(actor, version.experiment.team, Role.MEMBER)
    version.require_evaluator()
    filename, evolved = version.config.initial_program, version.config.evolved
    given = {**(texts or {}), **({filename: program} if program else {})}
    if strangers := given.keys() - evolved:
        raise InvalidArgumentError(
            f"{min(strangers)[:200]!r} is not evolved. These are: {', '.join(evolved)}."
        )
    files = version.seed | given
    CANDIDATE_BYTES.check(sum(len(text.encode(errors="replace")) for text in files.values()), "The program")
    job = Job(evaluator=version.evaluator, filename=filename, files=files, seconds=seconds)
    jobs.submit([job])
    audit(actor, "experiment.evaluate", version, team=version.experiment.team)
    return job


def preview(
    *, actor: User, version: Version, launcher: Launcher, name: str, options: dict[str, Any]
) -> Preview:
    require_role(actor, version.experiment.team, Role.MEMBER)
    chosen = forking.chosen(version.experiment.team, options.get("start_from") or "")
    fork = {
        "seeds": [version.as_program(each.source.files) for each in chosen],
        "forked_from": forking.describe(chosen),
    }
    previewed = launcher.preview(actor, version, name or version.experiment.name, options | fork)
    facts = {**previewed.facts, "starts_from": fork["forked_from"]} if chosen else previewed.facts
    return replace(previewed, facts=facts, findings={**previewed.findings, **fork})


def launch(
    *,
    actor: User,
    version: Version,
    launcher: Launcher,
    name: str,
    options: dict[str, Any],
    confirmed: bool | str = False,
) -> Run:
    previewed = preview(actor=actor, version=version, launcher=launcher, name=name, options=options)
    previewed.require_yes({**options, "version": version.pk}, confirmed)
    with transaction.atomic():
        run = launcher.launch(
            actor, version, name or version.experiment.name, {**options, **previewed.findings}
        )
        seeds, forked_from = previewed.findings["seeds"], previewed.findings["forked_from"]
        Pin.objects.create(run=run, version=version, seed=seeds[0] if seeds else {}, forked_from=forked_from)
        with recording(run.pk) as recorder:
            recorder.log(f"Launched by {actor} from {version}.")
            for warning in previewed.warnings:
                recorder.log(warning, Level.WARNING)
    return run


def launch_demo(actor: User) -> None:
    team = teams_where(actor, Role.MEMBER).filter(memberships__user=actor).first()
    team = team or choose_team(actor, Role.MEMBER)
    name = f"Demo: {bundled.titles()[bundled.DEMO]}"
    if not team.runs.filter(name=name).exists():
        existing = team.experiments.filter(name=bundled.DEMO).first()
        version = (
            existing.version() if existing else copy_example(actor=actor, team=team, example=bundled.DEMO)
        )
        launch(
            actor=actor, version=version, launcher=launchers["fleet"], name=name, options={"model": "tuner"}
        )
