"""What Famou adds to alerts and to Home: credits, dead evaluators, and paused experiments that will lapse."""

from collections.abc import Iterable, Iterator
from datetime import timedelta

from django.urls import reverse
from django.utils import timezone

from experiments.famou import reading, replies
from experiments.famou.cloud import Cloud
from experiments.famou.hybrid import health
from experiments.famou.models import BACKEND, CloudExperiment, Hybrid
from portal.models import Connection
from portal.services import connections
from runs.alerts.models import Kind
from runs.alerts.registries import Credits, Meter, Monitor, Trouble, meters, monitors
from runs.models import ACTIVE, Run, RunState
from runs.registries import Gauge

EXPIRY_NOTICE = timedelta(hours=12)
TIME_TO_RESTART = timedelta(minutes=2)


def read_credits(connection: Connection) -> Credits:
    account = Cloud(connections.credentials(connection)).ask(replies.Account, lambda sdk: sdk.account_info())
    held = account.credits_breakdown
    if allotments := [each for each in (held.subscription, *held.package, *held.gifted) if each]:
        return Credits(_sum(each.remain for each in allotments), _sum(each.total for each in allotments))
    return Credits(_sum([account.daily_credit]))


def _sum(amounts: Iterable[float | str | None]) -> float | None:
    """Unknown if Famou gives a word, or nothing, for any of them."""
    try:
        return sum(float(str(amount)) for amount in amounts)
    except ValueError:
        return None


def dead_evaluators() -> Iterator[Trouble]:
    needed = Hybrid.objects.filter(experiment__run__state__in=ACTIVE, starts__gt=0)
    for hybrid in needed.select_related("experiment__run"):
        run = hybrid.experiment.run
        last_sign = max(hybrid.heard_at or run.created_at, run.paced_at or run.created_at)
        if last_sign < timezone.now() - TIME_TO_RESTART and (warning := health.of(hybrid).warning):
            yield Trouble(
                Kind.DEAD_EVALUATOR, run, warning, path=reverse("run-tab", args=[run.pk, "evaluator"])
            )


def expiring() -> Iterator[Trouble]:
    now = timezone.now()
    paused = CloudExperiment.objects.filter(run__state=RunState.PAUSED, cancelled_at__lte=now + EXPIRY_NOTICE)
    for experiment in paused.select_related("run"):
        assert experiment.cancelled_at
        at = reading.moment(experiment.cancelled_at)
        yield Trouble(Kind.EXPIRING, experiment.run, f"Unless it is resumed, Famou cancels it at about {at}.")


def gauge(run: Run) -> Gauge:
    [experiment] = reading.figures_of(run.pk)
    iteration, most, used = experiment.iteration, experiment.max_iterations, experiment.used_credits
    done = iteration / most if iteration is not None and most else None
    return Gauge(done, "" if used is None else f"{used:,.15g} credits")


def register() -> None:
    meters.register(BACKEND, Meter(read_credits, "famou"))
    monitors.register("famou evaluators", Monitor(dead_evaluators))
    monitors.register("famou pauses", Monitor(expiring))
