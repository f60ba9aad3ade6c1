from django.contrib import admin
from django.contrib.humanize.templatetags.humanize import naturaltime

from experiments.models import Experiment
from portal.pages.lists import ScopedList, TeamFilter


@admin.register(Experiment)
class ExperimentList(ScopedList):
    list_display = ["link", "latest_number", "team", "changed"]
    list_filter = [TeamFilter]
    search_fields = ["name"]
    new_url_name, new_label = "experiment-new", "New experiment"
    when_empty = "An experiment is a folder: a program to improve, an evaluator that scores it, and a prompt."

    @admin.display(ordering="updated_at")
    def changed(self, experiment: Experiment) -> str:
        return naturaltime(experiment.updated_at)
