"""A run as one HTML file that needs nothing else: no script, font or picture."""

from io import BytesIO
from typing import Any

from django.http import FileResponse
from django.template.loader import render_to_string
from django.utils import timezone

from portal.downloads import attachment
from runs import selectors
from runs.models import Level, Run
from runs.registries import backend_of, facts_about

MOST_LISTED = 20
LEFT, RIGHT, TOP, BOTTOM = 90, 690, 10, 230


def download(run: Run) -> FileResponse:
    leaders = list(selectors.leaderboard(run)[:10])
    best = selectors.detail(leaders[0]) if leaders else None
    seed = selectors.seed_of(run)
    before = seed.source.files if seed else {}
    context = {
        "run": run,
        "backend": backend_of(run),
        "facts": facts_about(run),
        "made_at": timezone.now(),
        "seed": seed,
        "leaders": leaders,
        "best": best,
        "changes": selectors.diff_of(before, best.files) if before and best and best.files else "",
        "chart": _chart(run),
        "records": run.candidates.filter(is_record=True).order_by("-number")[:MOST_LISTED],
        "annotations": run.annotations.select_related("candidate").order_by("-starred", "pk")[:100],
        "warnings": run.events.exclude(level=Level.INFO).order_by("-pk")[:MOST_LISTED],
    }
    html = render_to_string("runs/report.html", context)
    return attachment(BytesIO(html.encode()), f"run{run.pk}_report.html")


def _chart(run: Run) -> dict[str, Any] | None:
    progress = selectors.progress(run)
    best, sample = (
        [(point["number"], point["score"]) for point in points if point["score"] is not None]
        for points in (progress["best"], progress["sample"])
    )
    if not best:
        return None
    # A few very poor scores would flatten the line, so the lowest tenth of the sample is left out.
    scores = sorted(score for _, score in sample)
    low, high = min([best[0][1], *scores[len(scores) // 10 :][:1]]), best[-1][1]
    last = max(1, run.candidate_count - 1)

    def x(number: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * number / last, 1)

    def y(score: float) -> float:
        span = high / 2 - low / 2  # halves cannot overflow
        share = (score / 2 - low / 2) / span if span > 0 else 0.5
        return round(BOTTOM - (BOTTOM - TOP) * share, 1)

    steps = dict.fromkeys(f"H{x(number)}V{y(score)}" for number, score in best)
    return {
        "line": f"M{x(best[0][0])} {y(best[0][1])}{''.join(steps)}",
        "dots": [(x(number), y(score)) for number, score in sample if low <= score <= high],
        "scores": {y(value): f"{value:.6g}" for value in (low, low / 2 + high / 2, high)}.items(),
        "numbers": {x(number): number for number in (0, last // 2, last)}.items(),
    }
