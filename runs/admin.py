from django.contrib import admin

from portal.pages.lists import PageAsList
from runs.finding.pages import run_list
from runs.models import Run


@admin.register(Run)
class RunList(PageAsList):
    view = staticmethod(run_list)
