import json
from decimal import Decimal
from typing import Any

from django import template
from django.utils.html import format_html

from portal.highlighting import highlighted
from runs.models import Run

register = template.Library()
register.filter(highlighted)


@register.filter
def score(value: float | None) -> str:
    return "—" if value is None else f"{value:.8g}"


@register.filter
def dollars(amount: float) -> str:
    """One call often costs less than a cent."""
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${Decimal(f'{amount:.2g}'):f}"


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
