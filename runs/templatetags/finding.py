from typing import Any

from django import template
from django.template import RequestContext
from django.template.defaulttags import querystring
from django.utils.html import format_html

from portal.models import Role, User
from portal.services.access import has_role
from runs.finding.notes import annotation_of
from runs.models import Run

register = template.Library()
register.filter(annotation_of)

FROM_THE_TOP = dict.fromkeys(("page", "after", "before", "offset"))


@register.filter
def may_edit(user: User, run: Run) -> bool:
    return has_role(user, run.team, Role.MEMBER)


@register.simple_tag(takes_context=True)
def narrow(context: RequestContext, **changes: Any) -> str:
    """This list's address with other filters, from its first row."""
    return querystring(context, **FROM_THE_TOP | changes) or "?"


@register.simple_tag(takes_context=True)
def sorter(context: RequestContext, label: str, first: str, current: str, css: str = "") -> str:
    """A column's heading. A click orders by `first`, and another click the other way round."""
    opposite = first[1:] if first.startswith("-") else f"-{first}"
    direction, arrow = ("descending", " ↓") if current.startswith("-") else ("ascending", " ↑")
    if current not in (first, opposite):
        direction, arrow = "none", ""
    return format_html(
        '<th class="{}" aria-sort="{}"><a class="sk-link" href="{}">{}'
        '<span aria-hidden="true">{}</span></a></th>',
        *(css, direction, narrow(context, ordering=opposite if current == first else first), label, arrow),
    )
