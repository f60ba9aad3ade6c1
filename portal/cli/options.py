"""What the commands of several apps declare alike."""

from collections.abc import Callable

import click

Decorator = Callable[[Callable[..., None]], Callable[..., None]]

team_option = click.option("--team", envvar="SKERRY_TEAM", help="Needed if you are in several.")


def together(*options: Decorator) -> Decorator:
    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate
