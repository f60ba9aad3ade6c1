"""How commands speak: one JSON document under --json, plain text otherwise, and notices on stderr."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import click

from portal.errors import InvalidArgumentError
from portal.text import labelled

# Names, programs and logs come from other people and from models, and must not steer the terminal.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def command(name: str | None = None) -> Callable[[Callable[..., None]], click.Command]:
    def remember(context: click.Context, parameter: click.Parameter, value: bool) -> None:
        context.meta["json"] = value

    option = click.option(
        "--json", is_flag=True, expose_value=False, callback=remember, help="Answer in JSON."
    )
    return lambda function: option(click.command(name)(function))


def wants_json() -> bool:
    return bool(click.get_current_context().meta["json"])


def plain(text: object) -> str:
    return _CONTROL.sub("\ufffd", str(text))


def answer(data: Any, text: str) -> None:
    click.echo(json.dumps({"success": True, "data": data}) if wants_json() else plain(text))


def notice(text: str) -> None:
    click.echo(plain(text), err=True)


def can_ask() -> bool:
    return sys.stdin.isatty() and not wants_json()


def confirm(question: str, *, yes: bool) -> None:
    if yes:
        return
    if not can_ask():
        raise InvalidArgumentError(f"{question} Pass --yes to confirm.")
    click.confirm(plain(question), abort=True, err=True)


def confirmed(send: Callable[[bool | str], Any], *, yes: bool) -> Any:
    """Call `send` with a value for `confirm`. If the portal wants a yes, show its preview and ask."""
    agreed: bool | str = False
    while True:
        try:
            return send(agreed)
        except InvalidArgumentError as error:
            if "seal" not in error.details:
                raise
            question, preview = error.details["question"], error.details["preview"]
            if shown := preview_text(preview):
                notice(shown)
            if not (yes or can_ask()):
                raise InvalidArgumentError(f"{question} Pass --yes to confirm.", preview=preview) from None
            confirm(question, yes=yes)
            agreed = yes or error.details["seal"]


def preview_text(preview: dict[str, Any]) -> str:
    lines = [
        ("" if number else label, line)
        for label, text in labelled(preview)
        for number, line in enumerate(text.split("\n"))
    ]
    return table(lines[0], lines[1:]) if lines else ""


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    from rich.cells import cell_len

    lines = [["" if cell is None else str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)
        ).rstrip()
        for line in lines
    )
