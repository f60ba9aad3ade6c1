import json
from typing import Any

from django import template
from django.utils.html import format_html

from portal.highlighting import highlighted
from portal.text import cost_text, dollars
from runs.models import Run

register = template.Library()
register.filter(highlighted)
register.filter(dollars)


@register.filter
def cost(row: Any) -> str:
    """Of anything with a `cost` and `unpriced_calls`."""
    return cost_text(row.cost, row.unpriced_calls)


@register.filter
def score(value: float | None) -> str:
    return "—" if value is None else f"{value:.8g}"


@register.filter
def state_badge(run: Run) -> str:
    return format_html('<span class="sk-badge {}">{}</span>', run.state, run.get_state_display())


@register.filter
def metric(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


@register.filter
def pairs(mapping: dict[str, Any]) -> list[tuple[str, Any]]:
    """In a template, `mapping.items` would find a metric or file that is named "items"."""
    return list(mapping.items())


@register.filter
def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]
