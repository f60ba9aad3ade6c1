"""The `skerry` command. Subcommands come from entry points, and only the one in use is imported."""

import atexit
import gc
import json
import sys
from importlib.metadata import entry_points

import click

from portal.cli.output import notice
from portal.errors import InvalidArgumentError, SkerryError


class PluginCommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(entry_points(group="skerry.commands").names)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return next((entry.load() for entry in entry_points(group="skerry.commands", name=cmd_name)), None)


@click.group(cls=PluginCommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="skerry")
def skerry() -> None:
    """Evolutionary search with language models.

    Commands talk to the portal at SKERRY_URL with SKERRY_TOKEN, or else to the one on this machine.
    """


def main() -> None:
    gc.set_threshold(50_000)  # at the default, looking for cycles takes a sixth of a large import
    atexit.register(gc.freeze)  # or taking every module apart is a third of a short command
    # httpx loads its own command line unless that cannot be imported, and with it Rich and Pygments.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    as_json = "--json" in sys.argv[1:]
    try:
        sys.exit(skerry.main(prog_name="skerry", standalone_mode=False))
    except click.Abort:
        error: SkerryError = InvalidArgumentError("Interrupted.")
    except click.ClickException as misuse:
        if not as_json:
            misuse.show()
            sys.exit(misuse.exit_code)
        error = InvalidArgumentError(misuse.format_message())
    except OSError as failure:
        error = InvalidArgumentError(str(failure))
    except UnicodeEncodeError:
        error = InvalidArgumentError("An argument is not valid text in this locale. Use a UTF-8 locale.")
    except SkerryError as failure:
        error = failure
    if as_json:
        click.echo(json.dumps(error.as_document()))
    else:
        notice(f"{error.error_type}: {error}\n{error.remedy}")
    sys.exit(1)


if __name__ == "__main__":
    main()
