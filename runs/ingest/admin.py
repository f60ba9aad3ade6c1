from django.contrib import admin
from django.contrib.humanize.templatetags.humanize import naturaltime
from django.db.models import Count, QuerySet
from django.http import HttpRequest
from django.utils.html import format_html

from portal.pages.lists import ScopedList, TeamFilter
from runs.ingest.models import Feed


@admin.register(Feed)
class ImportList(ScopedList):
    list_display = ["place", "way", "runs", "note", "team", "created_by", "added"]
    list_select_related = ["team", "created_by"]
    list_filter = ["way", TeamFilter]
    search_fields = ["location"]
    ordering = ["-pk"]
    new_url_name, new_label = "import-new", "Import runs"
    when_empty = "Nothing has been imported. Upload an archive of runs, or follow a folder as it grows."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Feed]:
        feeds: QuerySet[Feed] = super().get_queryset(request)
        return feeds.annotate(run_count=Count("origins"))

    @admin.display(description="Location", ordering="location")
    def place(self, feed: Feed) -> str:
        return format_html('<a class="sk-link" href="{}">{}</a>', feed.get_absolute_url(), feed)

    def runs(self, feed: Feed) -> str:
        return f"{vars(feed)['run_count']:,}"

    def note(self, feed: Feed) -> str:
        return feed.problem if feed.followed else "No longer followed"

    @admin.display(ordering="created_at")
    def added(self, feed: Feed) -> str:
        return naturaltime(feed.created_at)
