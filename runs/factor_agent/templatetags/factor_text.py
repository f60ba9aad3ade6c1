"""Figures and factor-agent's terms, in a researcher's words. What is unknown is a dash, never a zero."""

import json
import re
from typing import Any

from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe

from portal.highlighting import OPENING_TAG, highlighted
from portal.text import storable
from runs.factor_agent import formats, reasons

register = template.Library()
register.filter(reasons.trial_id)

STATISTICS = {
    "rank_ic": ("Rank IC", ".4f"),
    "top_k_excess": ("Top-k excess", ".3%"),
    "top_k_annualised": ("Top-k annualised", ".1%"),
    "long_short": ("Long-short", ".3%"),
    "monotonicity": ("Monotonicity", ".2f"),
}
_TONES = {
    "good": ("accepted", "improves", "consistent"),
    "error": ("rejected", "does_not_improve", "crashed", "cut_short", "inconsistent"),
    "warning": ("mixed", "dropped"),
    "info": ("running",),
}
_WORDS = {
    "unknown": "not stopped",
    "drop_one": "drop-one",
    "add_one": "add-one",
    "parse": "Parser",
    "gate": "Gate",
    "review": "Reviewer",
    "evaluate": "Evaluator",
    "admission": "Admission",
    "asking": "asking the models",
}
_SOURCES = {
    "admission": "as admission recorded it",
    "refusals": "quoted from a refusal, to two decimals",
    "carried_over": "carried over from an earlier round",
    "off": "the t check is off",
}


@register.filter
def figure(value: Any, form: str = ".2f") -> str:
    return format(value, form).replace("-", "\N{MINUS SIGN}") if isinstance(value, int | float) else "—"


@register.filter
def compact(count: float | None) -> str:
    for size, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if count and count >= size:
            return f"{count / size:,.{2 if count < 10 * size else 1 if count < 100 * size else 0}f}{letter}"
    return figure(count, ".0f")


@register.filter
def share(part: float | None, whole: float | None) -> str:
    """For a bar's width."""
    return f"{max(0, min(100, 100 * part / whole)) if part and whole else 0:.1f}%"


@register.filter
def words(term: str | None) -> str:
    return _WORDS.get(term or "", (term or "").replace("_", " "))


@register.filter
def tone(term: str | None) -> str:
    return next((name for name, terms in _TONES.items() if term in terms), "plain")


@register.filter
def badge(term: str) -> SafeString:
    return format_html('<span class="sk-badge {}">{}</span>', tone(term), words(term))


@register.filter
def threshold_source(source: str | None) -> str:
    return _SOURCES.get(source or "", "not recorded")


@register.filter
def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)


@register.filter
def is_candidate(item: Any) -> bool:
    return isinstance(item, dict) and all(isinstance(item.get(key), str) for key in ("description", "code"))


@register.filter
def reply(text: str) -> SafeString:
    """Laid out as JSON if it is JSON, in a code fence or not."""
    try:
        value = json.loads(text.strip().removeprefix("```json").strip("`"))
        return highlighted(storable(json.dumps(value, ensure_ascii=False, indent=2)), "reply.json")
    except (ValueError, RecursionError):
        return format_html('<pre class="sk-text" tabindex="0">{}</pre>', text)


@register.filter
def expression(graph: list[Any]) -> str:
    """A line for each node, the last being the factor."""
    lines = []
    for index, node in enumerate(graph):
        match node:
            case [name, list(attributes), list(inputs), *_]:
                named = ["=".join(map(str, pair)) for pair in attributes if isinstance(pair, list)]
                lines.append(f"n{index} = {name}({', '.join([*(f'n{n}' for n in inputs), *named])})")
            case _:
                lines.append(f"n{index} = {node}")
    return "\n".join(lines)


@register.filter
def folded(text: str, filename: str) -> SafeString:
    """Coloured and numbered, with each top-level section of a YAML file able to fold."""
    whole = highlighted(text, filename)
    coloured = whole.partition(OPENING_TAG)[2].rpartition("</pre>")[0].split("\n")
    if not filename.endswith((".yaml", ".yml")):
        return whole
    sections: list[list[str]] = []
    for line, html in zip(text.split("\n"), coloured, strict=False):
        if not sections or re.match(r"[^\s-]", line):
            sections.append([])
        sections[-1].append(html)
    parts = (
        f"<details open><summary>{head}</summary>{chr(10).join(rest)}</details>"
        if any(rest)
        else f"<div>{head}</div>"
        for head, *rest in sections
    )
    return mark_safe(f'<div class="sk-code fa-folded"><pre tabindex="0">{"".join(parts)}</pre></div>')


@register.filter
def scores(found: formats.Scores) -> str:
    return " · ".join(figure(value) for _, value in found)
