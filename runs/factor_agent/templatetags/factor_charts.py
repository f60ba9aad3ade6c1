"""The charts, each drawn from a view."""

from datetime import datetime, timedelta
from itertools import accumulate, groupby
from statistics import fmean
from typing import Any

from django import template
from django.utils import timezone
from django.utils.safestring import SafeString

from portal.templatetags.portal import duration
from portal.text import time_unit
from runs.factor_agent.formats import ROLES
from runs.factor_agent.plot import Plot, span, ticks
from runs.factor_agent.pulse import Tokens
from runs.factor_agent.templatetags.factor_text import STATISTICS, compact, figure, tone
from runs.factor_agent.views.acceptance import Comparison
from runs.factor_agent.views.calls import RoundTokens
from runs.factor_agent.views.limits import AdmissionLimits
from runs.factor_agent.views.lineage import LineageGraph
from runs.factor_agent.views.rounds import RoundAttempt, RoundTotals
from runs.factor_agent.views.trials import LimitCheck, TrialIC, TrialRow

register = template.Library()

MOST_BARS = 100
SHAPES = {"mutation": "M0-6L6 0 0 6-6 0Z", "refinement": "M-4.5-4.5h9v9h-9Z"}


def _tip(trial: TrialRow) -> str:
    return (
        f"{trial.id}: {trial.outcome}\nt {figure(trial.score)}, needed {figure(trial.threshold)}; "
        f"correlation {figure(trial.largest_correlation)}, limit {figure(trial.correlation_limit)}\n"
        f"{trial.description[:120]}"
    )


def _accepted_on_top(trials: list[TrialRow]) -> list[TrialRow]:
    return sorted(trials, key=lambda trial: trial.status == "accepted")


@register.simple_tag
def admission_map(trials: list[TrialRow], limits: AdmissionLimits) -> SafeString:
    threshold, ceiling = limits.threshold, limits.max_correlation
    plot = Plot("The admission map", (0, 1), span([0, threshold, *(trial.score for trial in trials)]))
    if threshold is not None or ceiling is not None:
        plot.box((0, min(1, ceiling or 1)), (threshold or plot.up[0], plot.up[1]), "region")
    plot.axis_up("Partial-IC t, in direction")
    plot.axis_across("Largest correlation with an existing factor")
    if threshold is not None:
        plot.line((0, threshold), (1, threshold), "limit")
        plot.text(1, threshold, f"t ≥ {threshold:.2f}", "above-end")
    if ceiling is not None and ceiling <= 1:
        plot.line((ceiling, plot.up[0]), (ceiling, plot.up[1]), "limit")
        plot.text(ceiling, plot.up[1], f"limit {ceiling:g}", "above")
    for trial in _accepted_on_top(trials):
        plot.dot(
            trial.largest_correlation or 0,
            trial.score or 0,
            tone(trial.status),
            _tip(trial),
            trial.url,
            new=trial.id,
        )
    return plot.drawn()


@register.simple_tag
def against_thresholds(trials: list[TrialRow]) -> SafeString:
    rounds = {trial.round: trial.threshold for trial in trials}
    width = max(trial.slot for trial in trials) + 1
    up = span([0, *rounds.values(), *(trial.score for trial in trials)])
    plot = Plot("Each trial against its round's threshold", (min(rounds) - 0.5, max(rounds) + 0.5), up)
    plot.axis_up("Partial-IC t, in direction")
    plot.axis_across("Round", smallest_step=1)
    steps = [(n + side, t) for n, t in sorted(rounds.items()) if t is not None for side in (-0.5, 0.5)]
    plot.path(steps, "limit")
    for trial in _accepted_on_top(trials):
        across = trial.round + 0.7 * ((trial.slot + 0.5) / width - 0.5)
        plot.dot(across, trial.score or 0, tone(trial.status), trial.id, trial.url, new=trial.id)
    return plot.drawn()


@register.simple_tag
def deciles(returns: list[float | None], height: float = 4) -> str:
    """Bars around the mean of the ten, from the lowest factor values to the highest."""
    known = [value for value in returns if value is not None]
    if not known:
        return ""
    mean, large = fmean(known), height > 5
    plot = Plot(
        "Mean return by decile", (0.5, len(returns) + 0.5), span(known), height, "" if large else "bare"
    )
    if large:
        plot.axis_up("Mean forward return", lambda value: figure(value, ".2%"))
        plot.axis_across("Decile of the factor's value, lowest first", smallest_step=1)
    for place, value in enumerate(returns, 1):
        if value is not None:
            style = "bar" if value >= mean else "bar faint"
            plot.box((place - 0.4, place + 0.4), (mean, value), style, f"Decile {place}: {value:.4%}")
    plot.line((plot.across[0], mean), (plot.across[1], mean), "zero")
    return plot.drawn()


@register.simple_tag
def running_ic(series: TrialIC, sign: int) -> SafeString:
    sums = {
        style: list(accumulate(sign * (value or 0) for value in values[: len(series.days)]))
        for style, values in (("second", series.ic), ("first", series.partial_ic))
    }
    up = span([0, *sums["first"], *sums["second"]])
    plot = Plot("Running sums of the daily IC and partial IC", (0, max(1, len(series.days) - 1)), up, 11)
    plot.axis_up("Running sum, in direction")
    for place in ticks((0, len(series.days) - 1), 4, 1):
        plot.text(place, up[0], series.days[round(place)], "below")
    for style, values in sums.items():
        plot.path(enumerate(values), f"series {style}")
    return plot.drawn()


@register.simple_tag
def gauge(check: LimitCheck) -> SafeString:
    """A value as a bar, with a mark at its limit."""
    most = max(1, 1.5 * (check.limit or 0) if (check.limit or 0) > 1 else 1, check.value or 0)
    plot = Plot(f"{check.name} against its limit", (0, most), (0, 1), 0.8, "bare")
    plot.box((0, most), (0.25, 0.75), "track")
    verdict = "plain" if check.margin is None else "good" if check.margin >= 0 else "error"
    plot.box((0, max(0, check.value or 0)), (0.25, 0.75), f"bar {verdict}")
    if check.limit is not None:
        plot.line((check.limit, 0), (check.limit, 1), "mark")
    return plot.drawn()


@register.inclusion_tag("factor_agent/_statistics.html")
def statistics(report: Comparison) -> dict[str, Any]:
    rows = [
        {
            "title": title,
            "baseline": figure(report.baseline.get(name), form),
            "with_accepted": figure(report.with_accepted.get(name), form),
            "difference": figure(change := report.difference.get(name), f"+{form}"),
            "tone": "plain" if not change else "good" if change > 0 else "error",
            "seeds": _seeds(report, name, form),
        }
        for name, (title, form) in STATISTICS.items()
    ]
    return {"rows": rows}


def _seeds(report: Comparison, name: str, form: str) -> SafeString:
    sides = {"plain": report.baseline_by_seed, "info": report.with_accepted_by_seed}
    found = [(style, each.seed, getattr(each, name)) for style, results in sides.items() for each in results]
    plot = Plot(
        "Each seed, without and with the factors", span(value for *_, value in found), (-1, 1), 1, "bare"
    )
    plot.line((plot.across[0], 0), (plot.across[1], 0), "grid")
    for style, seed, value in found:
        if value is not None:
            plot.dot(value, 0, style, f"Seed {seed}: {figure(value, form)}", "")
    return plot.drawn()


@register.simple_tag
def round_stepper(rounds: list[RoundTotals], shown: int) -> SafeString:
    """The outcomes of the rounds around one, each a link."""
    across = (rounds[0].number - 0.5, max(rounds[-1].number + 1, rounds[0].number + 5) + 0.5)
    plot = Plot("Outcomes by round", across, (0, max(each.trials for each in rounds)), 5)
    if across[0] < shown < across[1]:
        plot.box((shown - 0.5, shown + 0.5), (-0.07 * plot.up[1], 1.07 * plot.up[1]), "chosen")
    plot.axis_up("Trials", smallest_step=plot.up[1] / 2 if plot.up[1] > 1 else 1)
    plot.axis_across(smallest_step=1)
    for each in rounds:
        tip = f"Round {each.number}: {each.accepted} accepted, {each.evaluated} evaluated of {each.trials}"
        heights = {"good": (0, each.accepted), "error faint": (each.accepted, each.evaluated)}
        for style, up in (heights | {"plain faint": (each.evaluated, each.trials)}).items():
            plot.box(
                (each.number - 0.36, each.number + 0.36), up, f"bar {style}", tip, f"?round={each.number}"
            )
    return plot.drawn()


@register.simple_tag
def timeline(attempt: RoundAttempt) -> SafeString:
    def at(time: datetime | None) -> float:
        return ((time or end) - attempt.started).total_seconds()

    end = attempt.last_event
    if attempt.state == "running":  # a long silence would squeeze all else out of sight
        end += max(timedelta(), min(timezone.now() - end, max(end - attempt.started, timedelta(minutes=2))))
    lanes: dict[str, list[list[tuple[float, float, str, str, str]]]] = {role: [[]] for role in ROLES[1:]}
    for call in attempt.calls:
        style = "error" if call.error else call.role if call.role in ROLES else "plain"
        said = call.error or (duration(call.seconds) if call.returned else "no answer yet")
        tip = f"{call.role}, {call.model}: {said}"
        bar = (
            at(call.sent),
            at(call.returned),
            f"bar {style}{'' if call.returned else ' open'}",
            tip,
            call.url,
        )
        rows = lanes.setdefault(call.role, [])
        if (free := next((row for row in rows if not row or row[-1][1] <= bar[0]), None)) is None:
            rows.append(free := [])
        free.append(bar)
    lanes = {role: lanes[role] for role in (*ROLES, *lanes) if role in lanes} | {"evaluation": [[]]}
    if attempt.evaluation:
        style = "bar evaluation" if attempt.state == "written" else "bar evaluation open"
        lanes["evaluation"][0].append((at(attempt.evaluation), at(end), style, "Evaluation", ""))
    depth, longest = sum(map(len, lanes.values())), max(at(end), 1)
    unit, size = time_unit(longest)
    plot = Plot(f"Timeline of round {attempt.round}", (0, longest / size), (0, depth), 1.5 * depth, "lanes")
    plot.axis_across(f"{unit} since the round began")
    for role, rows in lanes.items():
        plot.text(0, depth - len(rows) / 2, role.capitalize()[:12], "left")
        for row in rows:
            depth -= 1
            for start, stop, *rest in row:
                plot.box((max(0, start) / size, max(0, stop) / size), (depth + 0.17, depth + 0.83), *rest)
        plot.line((0, depth), (longest / size, depth), "grid")
    return plot.drawn()


@register.simple_tag
def tokens_by_round(rounds: list[RoundTokens]) -> SafeString:
    together = -(-len(rounds) // MOST_BARS)
    bars = []
    for _, grouped in groupby(rounds, key=lambda each: (each.round - 1) // together):
        group = list(grouped)
        tokens = Tokens.sum([each.tokens for each in group])
        bars.append((group[0].round, group[-1].round, tokens, tokens.total or 0))
    across = (rounds[0].round - 0.5, rounds[-1].round + 0.5)
    plot = Plot("Tokens by round", across, (0, 1.05 * max(1, *(total for *_, total in bars))), 11)
    plot.axis_up("Tokens" if together == 1 else f"Tokens in {together} rounds", compact, 1)
    plot.axis_across("Round", smallest_step=1)
    for first, last, tokens, total in bars:
        sent, counts = tokens.input or 0, f"{figure(tokens.input, ',')} in, {figure(tokens.output, ',')} out"
        tip = f"Round {first}{f' to {last}' * (last > first)}: {counts}"
        for style, up in (("bar faint", (0, sent)), ("bar", (sent, total))):
            plot.box((first - 0.36, last + 0.36), up, style, tip, f"../rounds/?round={first}")
    return plot.drawn()


@register.simple_tag
def family_tree(graph: LineageGraph) -> SafeString:
    depth = max(trial.slot for trial in graph.trials) + 1
    across = (graph.first_round - 0.5, graph.last_round + 0.5)
    plot = Plot("Which trial came from which", across, (-depth, 0), max(14, min(1.6 * depth, 70)), "tree")
    plot.axis_across("Round", smallest_step=1)
    places = {trial.number: (trial.round, -trial.slot - 0.5) for trial in graph.trials}
    for trial in graph.trials:
        if trial.parent in places:
            plot.line(places[trial.parent], places[trial.number], "edge", child=trial.number)
    for trial in graph.trials:
        style = tone(trial.status if trial.evaluated else "") + " picked" * (trial.id in graph.picked)
        links: dict[str, Any] = {"number": trial.number, "parent": trial.parent, "name": trial.id}
        plot.dot(*places[trial.number], style, _tip(trial), trial.url, SHAPES.get(trial.action, ""), **links)
    return plot.drawn()
