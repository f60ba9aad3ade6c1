from experiments.groups import services
from experiments.groups.forms import GroupForm
from experiments.models import Experiment
from fleet.money import spending
from portal.forms import cleaned
from runs.models import ModelCall
from tests.access import PRIVATE


def add(world):
    experiment = Experiment.objects.filter(team=world.team).earliest("pk")
    values = cleaned(GroupForm({"name": PRIVATE, "models": "tuner", "seeds": 2}))
    group = services.launch(actor=world.owner, version=experiment.version(), values=values, confirmed=True)
    spending.record(world.team.pk, [ModelCall(cost=1.5)])

    world.address("group|api-group-detail", pk=group.pk)
    world.address("(api-)?spending.+", pk=world.team.pk)
    world.write("api-group-list", experiment=experiment.pk, models="tuner", confirm=True)
    world.write("spending-budget", monthly_budget=5)
    world.write("api-spending-detail", "put", monthly_budget=5)
