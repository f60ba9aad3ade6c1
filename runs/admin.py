from django.contrib import admin
from django.contrib.humanize.templatetags.humanize import naturaltime

from portal.pages.lists import ScopedList, TeamFilter
from runs.models import Run
from runs.registries import backend_of
from runs.templatetags.runs import score, state_badge


@admin.register(Run)
class RunList(ScopedList):
    list_display = ["id", "link", "status", "best", "progress", "runs_on", "team", "created_by", "started"]
    list_select_related = ["team", "created_by"]
    list_filter = ["state", TeamFilter]
    search_fields = ["name"]
    is_live = True
    new_url_name, new_label = "run-new", "New run"
    when_empty = "No runs yet. Bring an experiment folder, or start from an example that needs no key."

    @admin.display(description="State", ordering="state")
    def status(self, run: Run) -> str:
        return state_badge(run)

    @admin.display(description="Best score", ordering="best_score")
    def best(self, run: Run) -> str:
        return score(run.best_score)

    @admin.display(description="Candidates", ordering="candidate_count")
    def progress(self, run: Run) -> str:
        unfinished = run.planned and run.planned != run.candidate_count
        return f"{run.candidate_count:,} of {run.planned:,}" if unfinished else f"{run.candidate_count:,}"

    @admin.display(description="Backend", ordering="backend")
    def runs_on(self, run: Run) -> str:
        return backend_of(run).label

    @admin.display(ordering="created_at")
    def started(self, run: Run) -> str:
        return naturaltime(run.created_at)
