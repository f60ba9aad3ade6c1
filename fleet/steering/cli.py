from pathlib import Path

import click

from fleet.money.cli import CAP_OPTIONS
from portal.files import text_at
from runs.cli import action_command

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_CAPS = [
    *CAP_OPTIONS,
    click.Option(
        ["--lift"],
        multiple=True,
        callback=lambda context, parameter, names: names or None,  # a cloud's run has no such field
        metavar="CAP",
        help="Remove a cap, such as max-cost.",
    ),
]


def _text(context: click.Context, parameter: click.Parameter, path: Path | None) -> str | None:
    return text_at(path) if path else None


def _texts(
    context: click.Context, parameter: click.Parameter, pairs: list[tuple[str, Path]]
) -> dict[str, str] | None:
    return {name: text_at(path) for name, path in pairs} or None


prompt = action_command("prompt", "Replace a run's prompt with the text of a file.")
prompt.params.append(click.Argument(["prompt"], metavar="FILE", type=_FILE, callback=_text))

hint = action_command("hint", "Show the model a hint in every prompt from now on.")
hint.params += [
    click.Argument(["hint"], required=False),
    click.Option(["--clear"], is_flag=True, help="Withdraw the earlier hints."),
]

budget = action_command("budget", "Change the budget of a run that has not ended.")
budget.params += [click.Option(["--max-candidates"], type=int, metavar="N", help="Proposals in all."), *_CAPS]

inject = action_command("inject", "Add a program of your own to a run.", needs_workers=True)
inject.params += [
    click.Argument(["program"], metavar="[FILE]", required=False, type=_FILE, callback=_text),
    click.Option(
        ["--also", "texts"],
        type=(str, _FILE),
        multiple=True,
        callback=_texts,
        metavar="PATH FILE",
        help="The text of another evolved file.",
    ),
    click.Option(["--parent"], type=int, metavar="N", help="The candidate that it is based on."),
]

ban = action_command("ban", "Ban a candidate and its descendants: they are neither ranked nor built on.")
ban.params.append(click.Argument(["candidate"], type=int))

continue_run = action_command("continue", "Give a finished run more budget.", needs_workers=True)
continue_run.params += [
    click.Option(["--iterations"], type=int, help="How many more iterations."),
    click.Option(["--candidates"], type=int, help="Or how many more candidates."),
    *_CAPS,
]
