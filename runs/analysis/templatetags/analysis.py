from typing import Any

import orjson
from django import template
from django.utils.safestring import SafeString, mark_safe

from portal.highlighting import highlighted
from runs.analysis import charts, fitting
from runs.analysis.course import Progress

MOST_SHOWN = 20_000

register = template.Library()
register.filter(fitting.fitted)


@register.simple_tag(takes_context=True)
def progress_chart(context: Any, progress: Progress) -> charts.Chart:
    return charts.progress(context["run"], progress, context["request"].GET.get("x", ""))


@register.filter
def compact_json(chart: charts.Chart) -> str:
    return orjson.dumps(chart).decode()


@register.filter
def excerpt(text: str, filename: str) -> SafeString:
    """Highlighted, and cut short on a page that is not the text's own."""
    rest = len(text) - MOST_SHOWN
    note = f'<p class="sk-muted">{rest:,} more characters are left out here.</p>' if rest > 0 else ""
    return mark_safe(highlighted(text[:MOST_SHOWN], filename) + note)


@register.filter
def share(part: int, whole: int) -> str:
    if not whole:
        return "—"
    return f"{part / whole:.0%}" if part == 0 or part * 10 >= whole else f"{100 * part / whole:.2g}%"


@register.filter
def signed(change: float | None) -> str:
    return "" if change is None else f"{change:+.3g}" if change else "no change"
