from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest

from experiments.rescoring import selectors
from portal.models import Role, User
from portal.services.access import has_role
from runs.models import Run
from runs.registries import RunTab, tabs

ON_A_PAGE = 3


def _rescorings(request: HttpRequest, run: Run) -> dict[str, Any]:
    assert isinstance(request.user, User)  # pages admit no one anonymous
    return {
        "page": Paginator(selectors.rescorings(run), ON_A_PAGE).get_page(request.GET.get("page")),
        "may_rescore": has_role(request.user, run.team, Role.MEMBER),
    }


def register() -> None:
    def applies(run: Run) -> bool:
        return run.valid_count > 0 or run.rescorings.exists()

    tabs.register("rescores", RunTab("Re-score", "rescoring/tab.html", _rescorings, applies, 800, live=True))
