"""A chart drawn on the server as SVG, so that each mark can be a link and a live update needs no script.

Positions are percentages, so a chart fills any width while its text and marks keep their size.
"""

import math
from collections.abc import Callable, Iterable
from html import escape

from django.utils.safestring import SafeString, mark_safe

Span = tuple[float, float]


def span(values: Iterable[float | None], margin: float = 0.06) -> Span:
    known = [value for value in values if value is not None] or [0.0]
    low, high = min(known), max(known)
    room = (high - low) * margin or abs(high) * margin or 1
    return low - room, high + room


def ticks(within: Span, about: int = 5, smallest_step: float = 1e-12) -> list[float]:
    rough = max((within[1] - within[0]) / about, smallest_step)
    if not math.isfinite(rough):
        return []
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * size for size in (1, 2, 5, 10) if unit * size >= rough)
    return [n * step for n in range(math.ceil(within[0] / step), math.floor(within[1] / step) + 1)]


def _plain(value: float) -> str:
    return f"{value:,.6g}"


class Plot:
    def __init__(self, label: str, across: Span, up: Span, height: float = 17, style: str = "") -> None:
        self.label, self.across, self.up, self.height, self.style = label, across, up, height, style
        self._marks: list[str] = []

    def x(self, value: float) -> float:
        return round(100 * (value - self.across[0]) / (self.across[1] - self.across[0] or 1), 2)

    def y(self, value: float) -> float:
        return round(100 * (self.up[1] - value) / (self.up[1] - self.up[0] or 1), 2)

    def axis_up(
        self, title: str = "", form: Callable[[float], str] = _plain, smallest_step: float = 1e-12
    ) -> None:
        for value in ticks(self.up, 7, smallest_step):
            self.line((self.across[0], value), (self.across[1], value), "grid")
            self.text(self.across[0], value, form(value), "left")
        self.text(self.across[0], self.up[1], title, "title-up")

    def axis_across(
        self, title: str = "", form: Callable[[float], str] = _plain, smallest_step: float = 1e-12
    ) -> None:
        for value in ticks(self.across, 7, smallest_step):
            self.text(value, self.up[0], form(value), "below")
        self.text(sum(self.across) / 2, self.up[0], title, "title-across")

    def text(self, x: float, y: float, text: str, style: str) -> None:
        self._marks.append(f'<text class="{style}" x="{self.x(x)}%" y="{self.y(y)}%">{escape(text)}</text>')

    def line(self, start: Span, end: Span, style: str, **data: object) -> None:
        ends = (
            f'x1="{self.x(start[0])}%" y1="{self.y(start[1])}%" x2="{self.x(end[0])}%" y2="{self.y(end[1])}%"'
        )
        self._marks.append(f'<line class="{style}" {ends}{_data(data)}/>')

    def path(self, points: Iterable[Span], style: str) -> None:
        listed = " ".join(f"{self.x(x)},{self.y(y)}" for x, y in points)
        self._marks.append(
            f'<svg viewBox="0 0 100 100" preserveAspectRatio="none"><polyline class="{style}" '
            f'points="{listed}"/></svg>'
        )

    def box(self, across: Span, up: Span, style: str, tip: str = "", url: str = "") -> None:
        left, right, top, bottom = *sorted(map(self.x, across)), *sorted(map(self.y, up))
        size = f'width="{max(right - left, 0.15):.2f}%" height="{bottom - top:.2f}%"'
        self._add(f'<rect x="{left}%" y="{top}%" {size} rx="2"/>', style, tip, url, {})

    def dot(
        self, x: float, y: float, style: str, tip: str, url: str, shape: str = "", **data: object
    ) -> None:
        """`shape` is a path around the origin. Without one, the dot is round."""
        mark = f'<circle cx="{self.x(x)}%" cy="{self.y(y)}%" r="4"/>'
        if shape:
            mark = f'<svg x="{self.x(x)}%" y="{self.y(y)}%"><path d="{shape}"/></svg>'
        self._add(mark, f"dot {style}", tip, url, data)

    def _add(self, mark: str, style: str, tip: str, url: str, data: dict[str, object]) -> None:
        # Each chart's links are also in a table, which is a shorter way round for the keyboard.
        tag, link = ("a", f' href="{escape(url)}" tabindex="-1"') if url else ("g", "")
        title = f"<title>{escape(tip)}</title>" if tip else ""
        self._marks.append(f'<{tag} class="{escape(style)}"{link}{_data(data)}>{title}{mark}</{tag}>')

    def drawn(self) -> SafeString:
        return mark_safe(
            f'<div class="fa-plot {self.style}"><svg role="group" aria-label="{escape(self.label)}" '
            f'style="height: {self.height:.1f}rem">{"".join(self._marks)}</svg></div>'
        )


def _data(data: dict[str, object]) -> str:
    return "".join(f' data-{name}="{escape(str(value))}"' for name, value in data.items())
