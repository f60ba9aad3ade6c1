"""How a run was set up, as told by the plugins that know, for comparing runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase

import yaml

from portal.plugins import Registry
from runs.models import Run, Transcript

CONFIG, PROMPT, EVALUATOR, SEEDS, SETTINGS = "Config", "Prompt", "Evaluator", "Seed", "Search settings"


@dataclass(frozen=True)
class Setup:
    texts: Callable[[Run], Mapping[str, str]]
    """By title, such as CONFIG. Empty for a run that the plugin does not know. They must hold no key."""
    evaluators: Callable[[Sequence[Run]], Mapping[int, str]] = lambda runs: {}
    """By run id, a value that is equal where the runs were scored alike. Lists ask, so in few queries."""
    position: int = 100
    """Where two know the same thing, the lower is believed."""


setups = Registry("run setup", Setup)


def settings_text(settings: Mapping[str, object]) -> str:
    """A line for each value, in a fixed order, so that a diff shows only what differs."""
    return yaml.safe_dump(settings, allow_unicode=True)


def _most_believed_last() -> list[Setup]:
    return sorted(setups.values(), key=lambda setup: -setup.position)


def texts_of(run: Run) -> dict[str, str]:
    return {title: text for it in _most_believed_last() for title, text in it.texts(run).items() if text}


def evaluator_labels(runs: Sequence[Run]) -> dict[int, str]:
    """A letter for each distinct evaluator, in the order given. A run whose evaluator is unknown has none."""
    known = {pk: value for setup in _most_believed_last() for pk, value in setup.evaluators(runs).items()}
    distinct = list(dict.fromkeys(known[run.pk] for run in runs if run.pk in known))
    letters = {value: ascii_uppercase[n % 26] * (n // 26 + 1) for n, value in enumerate(distinct)}
    return {pk: letters[value] for pk, value in known.items()}


def evaluator_warnings(runs: Sequence[Run], labels: Mapping[int, str]) -> list[str]:
    warnings = []
    if (count := len(set(labels.values()))) > 1:
        warnings.append(
            f"These runs were scored by {count} different evaluators, so their scores may not compare."
        )
    if len(runs) > 1 and (unknown := [str(run.pk) for run in runs if run.pk not in labels]):
        which = f"run{'s' * (len(unknown) > 1)} {', '.join(unknown)}"
        warnings.append(
            f"Skerry does not hold the evaluator of {which}, so it cannot tell if it is the same."
        )
    return warnings


def _first_system_message(run: Run) -> dict[str, str]:
    first = run.calls.order_by("created_at").values("pk")[:1]
    return {PROMPT: Transcript.objects.filter(call=first).values_list("system", flat=True).first() or ""}


FROM_CALLS = Setup(_first_system_message, position=1000)
