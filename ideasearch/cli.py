"""`skerry search`. Its flags are spelt as the `ideasearch` blueprint spells them."""

import json
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from ideasearch import bundled
from ideasearch.keys_file import read_keys
from portal import limits
from portal.archives import archive_tree
from portal.cli.client import Client, connect
from portal.cli.options import team_option, together
from portal.cli.output import answer, command, confirmed, notice, preview_text, table
from portal.cli.saving import new_folder, output_option, save_new
from portal.errors import InvalidArgumentError
from portal.files import text_at
from portal.trees import Limits, list_files
from runs.cli import ACTIVE, Document, conclude, dry_run_option, run_argument, wait, yes_option

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
TEXTS = ("prologue", "epilogue", "system_prompt", "initial_ideas")

station_options = together(
    click.option(
        "--station",
        type=int,
        metavar="ID",
        help="The team's connection, or else MAGNUS_ADDRESS and MAGNUS_TOKEN.",
    ),
    team_option,
)
ending_options = together(
    click.option(
        "--output",
        "-o",
        type=click.Path(file_okay=False, path_type=Path),
        help="Write the database/ here at the end.",
    ),
    click.option("--no-wait", is_flag=True, help="Return once it is launched."),
)
timeout_option = click.option("--timeout", type=float, metavar="S", help="For one evaluation. Default: 300.")


@command("search")
@click.option("--backend", type=click.Choice(["fleet", "magnus"]), help="Default: fleet.")
@click.option("--example", type=click.Choice(bundled.NAMES), help="Gives whatever is left out.")
@click.option(
    "--from-run",
    type=int,
    metavar="RUN",
    help="A next round: that run gives the seeds, and whatever is left out.",
)
@click.option("--start-from", metavar="RUN[:N],...", help="Fork: these candidates of any runs are the seeds.")
@click.option("--like-run", type=int, metavar="RUN", help="Launch that search again, with your changes.")
@click.option("--name", help="The run's name.")
@click.option("--prologue", help="The task, before the examples.")
@click.option("--epilogue", help="What to answer with, after the examples.")
@click.option("--system_prompt")
@click.option("--initial_ideas", help="The seeds, with a line of --- between two.")
@together(*[click.option(f"--{name}_file", type=FILE, help=f"Read --{name} from a file.") for name in TEXTS])
@click.option(
    "--models", multiple=True, help="Repeat it for several. tuner is free, and only changes numbers."
)
@click.option("--model_temperatures", multiple=True, help="One for all, or one for each. Default: 1.")
@click.option("--api_keys", type=FILE, help="An api_keys.json. Only the chosen models' keys are sent.")
@click.option("--connection", type=int, metavar="ID", help="The team's connection that serves the models.")
@click.option("--base-url", metavar="URL", help="Or this address (OPENAI_BASE_URL), with OPENAI_API_KEY.")
@click.option("--save-connection", is_flag=True, help="Keep the addresses and keys for the team.")
@click.option("--evaluator", type=FILE, help="A Python file with evaluate(idea), for the fleet.")
@click.option("--evaluator_blueprint_id", help="Or a blueprint on the station.")
@timeout_option
@click.option(
    "--preset", type=click.Choice(list(bundled.PRESETS)), help="Islands, cycles and interactions at once."
)
@click.option("--islands", type=int, help="Default: 3.")
@click.option("--cycles", type=int, help="Default: 5.")
@click.option("--interactions", type=int, help="For each island in a cycle. Default: 10.")
@click.option("--concurrency", type=int, metavar="N", help="Model calls at once, on the fleet.")
@click.option("--seed", type=int, metavar="N", help="Reproduces a search on the fleet at concurrency 1.")
@click.option("--max-cost", type=float, metavar="USD", help="For each round, on the fleet.")
@click.option("--rounds", type=int, metavar="N", help="Chain up to N rounds.")
@click.option("--top", type=int, metavar="K", help="How many ideas seed a next round. Default: 5.")
@click.option("--target", type=float, metavar="SCORE", help="A chain stops on reaching it.")
@station_options
@ending_options
@dry_run_option
@yes_option
def _launch(output: Path | None, no_wait: bool, dry_run: bool, yes: bool, **options: Any) -> None:
    """Search for a text, and follow the search. Ctrl-C leaves it running."""
    context = click.get_current_context()
    if name := context.invoked_subcommand:
        if ParameterSource.COMMANDLINE in map(context.get_parameter_source, context.params):
            raise InvalidArgumentError(f"Options go after `skerry search {name}`, not before `{name}`.")
        return None
    _check_ending(output, no_wait)
    fields = _fields(options)
    client = connect(needs_workers=not dry_run)
    preview = client.post("searches/", dry_run=True, **fields)
    if dry_run:
        return answer(preview, preview_text(preview))
    notice(preview_text(preview))
    run = confirmed(lambda agreed: client.post("searches/", confirm=agreed, **fields), yes=yes)
    return _see_through(client, run, output, no_wait)


search = click.Group(
    "search", invoke_without_command=True, callback=_launch.callback, params=_launch.params, help=_launch.help
)


def _fields(options: dict[str, Any]) -> dict[str, Any]:
    if options["evaluator"] and options["evaluator_blueprint_id"]:
        raise InvalidArgumentError("Give --evaluator or --evaluator_blueprint_id, not both.")
    for name in TEXTS:
        if path := options.pop(f"{name}_file"):
            if options[name] is not None:
                raise InvalidArgumentError(f"Give --{name} or --{name}_file, not both.")
            options[name] = text_at(path)
    for name in ("models", "model_temperatures"):
        options[name] = [item for given in options[name] for item in _items(given)] or None
    if preset := options.pop("preset"):
        for name, count in zip(("islands", "cycles", "interactions"), bundled.PRESETS[preset], strict=True):
            options[name] = count if options[name] is None else options[name]
    options["evaluator"] = options["evaluator"] and text_at(options["evaluator"])
    if path := options["api_keys"]:
        keys = read_keys(text_at(path, limits.CONFIG_BYTES), str(path))
        # With no --models, an earlier run chooses. The other names go for the portal's message.
        chosen = options["models"] or (keys if options["from_run"] or options["like_run"] else ())
        options["api_keys"] = {alias: keys[alias] if alias in chosen else [] for alias in keys}
    elif options["connection"] is None:
        options["base_url"] = options["base_url"] or os.environ.get("OPENAI_BASE_URL")
        options["api_key"] = os.environ.get("OPENAI_API_KEY")
    return _with_station(options)


def _items(given: str) -> list[Any]:
    """With commas between, or in JSON for names that hold one."""
    try:
        return (
            list(json.loads(given)) if given.startswith("[") else [item.strip() for item in given.split(",")]
        )
    except ValueError:
        raise InvalidArgumentError(f"{given} is not a JSON list.") from None


def _with_station(options: dict[str, Any]) -> dict[str, Any]:
    if options["station"] is not None:
        return options
    return options | {
        "station_address": os.environ.get("MAGNUS_ADDRESS"),
        "station_token": os.environ.get("MAGNUS_TOKEN"),
    }


def _check_ending(output: Path | None, no_wait: bool) -> None:
    if output and no_wait:
        raise InvalidArgumentError(
            "--output needs the search's end. Later, use `skerry search database RUN`."
        )


def _see_through(client: Client, run: Document, output: Path | None, no_wait: bool) -> None:
    """Follow every round of a chain, and answer with the last."""
    while True:
        notice(f"Run {run['id']}: {run['url']}")
        if no_wait or (run := wait(client, run))["state"] in (*ACTIVE, "paused"):
            break
        if not (later := _next_round(client, run["id"])):
            if output:
                # A run that did not complete may have no database/, which must not hide its error.
                with suppress(*() if run["state"] == "completed" else [InvalidArgumentError]):
                    notice(f"Wrote {_save_database(client, run['id'], output)}")
            break
        run = client.get(f"runs/{later}/")
    conclude(run)


def _next_round(client: Client, run_id: int) -> int | None:
    """Waits for an automatic chain to decide."""
    while True:
        chain = client.get(f"searches/{run_id}/chain/")
        if later := [each["run"] for each in chain["rounds"] if each["run"] > run_id]:
            return int(later[0])
        if not chain["goes_on"]:
            if chain["ending"]:
                notice(chain["ending"])
            return None
        time.sleep(0.5)


def _save_database(client: Client, run_id: int, output: Path) -> Path:
    """Into a folder of its own, so that two searches are never mixed."""
    with tempfile.TemporaryFile() as spool, client.stream("GET", f"searches/{run_id}/database/") as reply:
        spool.writelines(reply.iter_bytes())
        bounds = Limits(limits.IMPORT_BYTES, limits.IMPORT_FILES)
        with archive_tree(spool, bounds) as tree:
            folder = new_folder(output, "database")
            for file in list_files(tree.children["database"], bounds).files:
                with file.open() as content:
                    save_new(folder, file.path, content)
    return folder


@search.add_command
@command()
@click.argument("job_id", metavar="JOB")
@click.option("--name", help="The run's name.")
@station_options
@ending_options
def adopt(output: Path | None, no_wait: bool, **options: Any) -> None:
    """Follow a Magnus job that was started elsewhere. This takes its once-only database/."""
    _check_ending(output, no_wait)
    client = connect(needs_workers=True)
    _see_through(client, client.post("searches/adopt/", **_with_station(options)), output, no_wait)


@search.add_command
@command()
@station_options
def evaluators(**options: Any) -> None:
    """List a station's blueprints. ideasearch-demo-eval, where it is there, makes a smoke test."""
    found = connect().post("searches/evaluators/", **_with_station(options))
    answer(found, table(["BLUEPRINT", "TITLE"], [[each["id"], each["title"]] for each in found]))


@search.add_command
@command()
@click.argument("blueprint_id", metavar="BLUEPRINT")
@click.argument("evaluator", type=FILE)
@timeout_option
@click.option("--image", help="The container image, with python3 and what the evaluator imports.")
@click.option("--repository", metavar="OWNER/NAME", help="The GitHub repository that each job clones.")
@click.option("--overwrite", is_flag=True, help="Replace a blueprint that has this id.")
@station_options
def register(evaluator: Path, **options: Any) -> None:
    """Make BLUEPRINT on a station from a Python file with evaluate(idea)."""
    saved = connect().post("searches/register/", evaluator=text_at(evaluator), **_with_station(options))
    answer(saved, f"Registered. Use it with --evaluator_blueprint_id {saved['id']}.")


@search.add_command
@command()
@run_argument
@output_option
def database(run_id: int, output: Path) -> None:
    """Download a search as a database/ folder."""
    folder = _save_database(connect(), run_id, output)
    answer({"path": str(folder)}, str(folder))


@search.add_command
@command()
@run_argument
def chain(run_id: int) -> None:
    """List the rounds of the chain that a search is in."""
    found = connect().get(f"searches/{run_id}/chain/")
    columns = ("run", "backend", "state", "candidates", "best_score")
    rows = table(
        ["RUN", "BACKEND", "STATE", "CANDIDATES", "BEST"],
        [[each[key] for key in columns] for each in found["rounds"]],
    )
    answer(found, f"{rows}\n{found['ending']}".rstrip())


@search.add_command
@command()
@run_argument
def job(run_id: int) -> None:
    """Print a Magnus job's diagnosis, with its traceback and logs, or else the end of its log."""
    if not (found := connect().get(f"searches/{run_id}/")["station_job"]):
        raise InvalidArgumentError(f"Run {run_id} is not on a station.")
    sections = found["diagnosis"] or {"log": found["log_tail"] or "Nothing yet."}
    answer(
        found,
        "\n\n".join(
            f"== {name.replace('_', ' ').capitalize()}\n{text}" for name, text in sections.items() if text
        ),
    )
