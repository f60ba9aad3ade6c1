from django import template

register = template.Library()


@register.filter
def duration(seconds: float | None) -> str:
    if seconds is None:
        return "unknown"
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.3g} s"
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    return (
        f"{days} d {hours} h"
        if days
        else f"{hours} h {minutes} min"
        if hours
        else f"{minutes} min {seconds} s"
    )


@register.filter
def rough_duration(seconds: float) -> str:
    return duration(max(1, round(seconds)))


@register.filter
def clip(text: str, length: int) -> str:
    """Unlike truncatechars, it takes no longer on a megabyte than on a word."""
    return text if len(text) <= length else f"{text[:length]}…"
