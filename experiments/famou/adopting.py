"""Experiments that were started elsewhere."""

from typing import Any

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from experiments.famou import accounts, following, orders
from experiments.famou.models import BACKEND, CloudExperiment, Hybrid, Place
from experiments.famou.replies import Status
from portal.errors import InvalidArgumentError
from portal.models import Connection, Team, User
from portal.services.access import audit
from runs.models import Run
from runs.recorder import recording
from runs.services import create_run


def listing(*, actor: User, team: Team, values: dict[str, Any]) -> list[dict[str, Any]]:
    """The account's experiments, each with the team's run that follows it, if any."""
    cloud, wanted = accounts.visit(actor, team, values).cloud, values["status"].upper()
    followed = CloudExperiment.objects.filter(run__team=team, address=cloud.credentials.address)
    runs = dict(followed.exclude(connection=None).values_list("exp_id", "pk"))
    return [
        {**each.model_dump(), "run": runs.get(each.exp_id)}
        for each in cloud.experiments()
        if wanted in ("", each.status.upper(), following.STATES.get(each.status, "").upper())
    ]


def adopt(*, actor: User, team: Team, values: dict[str, Any]) -> Run:
    """Follow an experiment as a run. Adopting it again gives the same run, and mends its connection."""
    cloud = accounts.visit(actor, team, values).cloud
    status = cloud.status(values["exp_id"])
    ours = CloudExperiment.objects.filter(run__team=team, address=cloud.credentials.address)
    with transaction.atomic():
        Team.objects.select_for_update(no_key=True).get(pk=team.pk)
        creating = orders.still_open().filter(experiment__in=ours, kind="create")
        if order := creating.filter(details__file_id=status.file_id).first():
            raise InvalidArgumentError(
                f"Run {order.experiment_id} created this experiment, and will follow it."
            )
        known = ours.filter(exp_id=status.exp_id).first()
        run = known.run if known else _new_run(actor, accounts.choose(actor, team, values), status)
        if known and (known.connection is None or known.trouble):
            connection = accounts.choose(actor, team, values)
            ours.filter(pk=run.pk).update(connection=connection, due_at=timezone.now(), epoch=F("epoch") + 1)
            audit(actor, "run.reconnect", f"run {run.pk} ({run})", team=team, detail=str(connection))
    following.refresh(run.pk)
    return Run.objects.get(pk=run.pk)


def _new_run(actor: User, connection: Connection, status: Status) -> Run:
    name = status.name or status.exp_id
    run = create_run(
        actor=actor, team=connection.team, name=name, backend=BACKEND, planned=None, adopted=True
    )
    experiment = CloudExperiment.objects.create(
        run=run,
        connection=connection,
        address=connection.address,
        name=name,
        exp_id=status.exp_id,
        due_at=timezone.now(),
    )
    if status.hybrid:
        Hybrid.objects.create(experiment=experiment, place=Place.HERE, tested=True)
    with recording(run.pk) as recorder:
        recorder.log(f"{actor} adopted {status.exp_id} from Famou.")
    return run
