"""Commands that take an experiment's folder."""

import json
import os
import shutil
import tempfile
import time
from contextlib import ExitStack
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import click

from experiments import bundled
from experiments.folders import Folder, SeveralConfigsError, default_name
from experiments.foreign import serving
from experiments.foreign.keys import without_keys
from experiments.programs import read_program
from fleet.money.cli import CAP_OPTIONS, price_option
from portal.archives import write_tar
from portal.cli.client import Client, connect, given
from portal.cli.options import team_option, together
from portal.cli.output import answer, can_ask, command, confirmed, notice, plain, preview_text, table
from portal.errors import AuthError, InvalidArgumentError
from portal.files import Incoming
from runs.cli import Document, dry_run_option, follow, yes_option

SEED_WAIT_SECONDS = 10

config_option = click.option("--config", metavar="FILE", help="The config file, if there are several.")
folder_options = together(
    click.argument("folder", type=click.Path(exists=True, path_type=Path)),
    config_option,
    team_option,
    click.option("--experiment", help="The name to keep it under. Default: the folder's."),
)
# For an evaluator on this machine. On the portal, a site administrator decides.
grant_options = together(
    click.option(
        "--network", is_flag=True, help="Let an evaluator here, and its candidates, use the network."
    ),
    click.option("--gpu", is_flag=True, help="Let an evaluator here use the GPU."),
    click.option(
        "--read-path",
        "read_paths",
        multiple=True,
        type=click.Path(exists=True, resolve_path=True),
        help="Let an evaluator here read this.",
    ),
)
launch_options = together(
    click.option("--connection", type=int, metavar="ID", help="The team's connection to use."),
    click.option(
        "--base-url", metavar="URL", help="Or this address, with OPENAI_API_KEY or, for Famou, FAMOU_API_KEY."
    ),
    price_option(", with a key of your own"),
    click.option(
        "--start-from",
        metavar="RUN[:N],...",
        help="Fork: these candidates replace the seed. RUN alone is its best.",
    ),
    click.option(
        "--max-candidates",
        type=int,
        metavar="N",
        help="In one run. Default: max_iterations times the islands.",
    ),
    click.option("--concurrency", type=int, metavar="N", help="Model calls at once in one run."),
    click.option("--no-wait", is_flag=True, help="Return once it has started."),
    dry_run_option,
    yes_option,
)


@command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--example", type=click.Choice(list(bundled.titles())), default=bundled.TEMPLATE, show_default=True
)
def init(folder: Path, example: str) -> None:
    """Write the template, or an example, into FOLDER."""
    files = bundled.folder(example).files
    if taken := [path for path in files if (folder / path).exists()]:
        raise InvalidArgumentError(f"{folder} already holds {', '.join(taken)}. Nothing was written.")
    folder.mkdir(parents=True, exist_ok=True)
    for path, file in files.items():
        with file.open() as source, (folder / path).open("xb") as target:
            shutil.copyfileobj(source, target)
    answer({"folder": str(folder), "files": list(files)}, f"Wrote {', '.join(files)} in {folder}.")


@command()
@folder_options
@click.option(
    "--program",
    type=click.Path(exists=True, path_type=Path),
    help="A file, or a folder or zip of evolved files. Default: the seed.",
)
@click.option("--timeout", type=float, metavar="S", help="A time limit in place of the experiment's.")
def evaluate(program: Path | None, timeout: float | None, **source: Any) -> None:
    """Score one program with the evaluator of FOLDER. An invalid one is a failure."""
    client, version = upload(**source)
    for warning in version["warnings"]:
        notice(warning)
    texts = read_program(program, version["evolved"]) if program else None
    path = f"experiments/{version['experiment']}/evaluations/"
    job = client.post(path, version=version["number"], texts=texts, seconds=timeout)
    if job["obstacle"]:
        notice(job["obstacle"])
    began = time.monotonic()
    while not (job := client.get(f"{path}{job['id']}/"))["outcome"]:
        time.sleep(min(1, 0.02 + (time.monotonic() - began) / 10))
    outcome = job["outcome"]
    for note in job["notes"]:
        notice(note)
    if "fault" in outcome:
        raise InvalidArgumentError(outcome["fault"])
    if outcome["output"]:
        notice(outcome["output"].rstrip())
    if not outcome["valid"]:
        raise InvalidArgumentError(f"The program is invalid. {outcome['error']}", metrics=outcome["metrics"])
    rows = [(name, json.dumps(value, ensure_ascii=False)) for name, value in outcome["metrics"].items()]
    answer(
        {"score": outcome["score"], "metrics": outcome["metrics"]},
        table(["Score", str(outcome["score"])], rows),
    )


@command()
@folder_options
@click.option("--name", help="The run's name.")
@click.option("--backend", default="fleet", show_default=True, help="fleet or famou.")
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="NAME",
    help="A model, or tuner: no language model, and free. Several share the calls.",
)
@launch_options
@click.option("--save-connection", is_flag=True, help="Keep the address and key for the team.")
@click.option("--seed", type=int, metavar="N", help="Reproduces a run at concurrency 1.")
@click.option("--mode", type=click.Choice(["normal", "hybrid"]), help="Famou. Default: as the config says.")
@click.option("--evaluator-on", type=click.Choice(["portal", "here"]), help="Famou, hybrid. Default: portal.")
@click.option("--cloud-name", help="Famou: at most 20 letters, digits and underscores.")
@click.option(
    "--max-concurrent", type=int, metavar="N", help="Famou, hybrid: evaluations at once. Default: 1."
)
@click.option(
    "--test-timeout", type=float, metavar="S", help="Famou, hybrid: for the local test. Default: 300."
)
@grant_options
def run(
    folder: Path,
    config: str | None,
    team: str | None,
    experiment: str | None,
    no_wait: bool,
    yes: bool,
    **options: Any,
) -> None:
    """Evolve the program of FOLDER, and follow the run. Ctrl-C leaves it running."""
    options["model"], *others = options.pop("models") or [None]
    options["other_models"] = others or None
    entries = entry_points(group="skerry.launches", name=options["backend"])
    kind: type[Launch] = next((entry.load() for entry in entries), Launch)
    with ExitStack() as stack:
        launch = kind(read_folder(stack, folder, config), options)
        client, version = _send(
            launch.to_upload(), folder, experiment, team, needs_workers=not options["dry_run"]
        )
        launched = launch.send(client, version, yes=yes)
        if options["dry_run"]:
            return answer(launched, f"Dry run\n{preview_text(launched)}")
        notice(f"Run {launched['id']}: {launched['url']}")
        return launch.attend(client, launched, wait=not no_wait)


run.params += CAP_OPTIONS


class Launch:
    """What `skerry run` does on this machine. A backend's subclass is an entry point in `skerry.launches`."""

    address_variable = ""
    key_variable = ""
    """Only the chosen backend's variables are read, so no vendor is sent another's key."""

    def __init__(self, folder: Folder, options: dict[str, Any]) -> None:
        self.folder, self.options = folder, options
        self.grants = {name: options.pop(name) for name in ("network", "gpu", "read_paths")}
        if any(self.grants.values()) and options["evaluator_on"] != "here":
            raise InvalidArgumentError("--network, --gpu and --read-path go with --evaluator-on here.")
        self.add_own_key(options)

    @classmethod
    def add_own_key(cls, options: dict[str, Any]) -> None:
        if cls.key_variable and options["connection"] is None:
            options["base_url"] = options.get("base_url") or os.environ.get(cls.address_variable)
            options["api_key"] = os.environ.get(cls.key_variable)

    def to_upload(self) -> Folder:
        return self.folder

    def send(self, client: Client, version: Document, *, yes: bool) -> Document:
        """Launch, asking for a model, a key or a yes if the portal says that one is missing."""
        path, options = f"experiments/{version['experiment']}/launch/", self.options
        while True:
            try:
                launched: Document = confirmed(
                    lambda agreed: client.post(path, version=version["number"], confirm=agreed, **options),
                    yes=yes,
                )
                return launched
            except (InvalidArgumentError, AuthError) as error:
                if can_ask() and "models" in error.details:
                    notice(str(error))
                    options["model"] = click.prompt("Model", err=True)
                elif can_ask() and "needs_key" in error.details:
                    notice(str(error))
                    options["api_key"] = click.prompt(
                        f"{self.key_variable}, for this run only", hide_input=True, err=True
                    )
                else:
                    raise

    def attend(self, client: Client, run: Document, *, wait: bool) -> None:
        # Even without waiting, stay a moment for the seed's verdict, which can stop the launch.
        deadline = time.monotonic() + SEED_WAIT_SECONDS
        follow(client, run, lambda now: not wait and (self.has_started(now) or time.monotonic() > deadline))

    def has_started(self, run: Document) -> bool:
        return bool(run["state"] != "queued")


class FleetLaunch(Launch):
    address_variable, key_variable = "OPENAI_BASE_URL", "OPENAI_API_KEY"

    def send(self, client: Client, version: Document, *, yes: bool) -> Document:
        self.options |= serving.from_config(self.folder, self.options, yes=yes)
        return super().send(client, version, yes=yes)


def upload(
    folder: Path, config: str | None, team: str | None, experiment: str | None, *, needs_workers: bool = True
) -> tuple[Client, Document]:
    """Send a folder, or an archive of one. What is left out never leaves this machine."""
    with ExitStack() as stack:
        return _send(
            read_folder(stack, folder, config), folder, experiment, team, needs_workers=needs_workers
        )


def _send(
    found: Folder, path: Path, name: str | None, team: str | None, *, needs_workers: bool
) -> tuple[Client, Document]:
    files, usual_name = without_keys(found.files, found.config_path), default_name(path.resolve().name)
    if cleaned := [path for path, file in files.items() if file is not found.files[path]]:
        notice(f"Sent without its keys: {', '.join(cleaned[:20])}")
    if found.left_out:
        notice(f"Left out: {', '.join(found.left_out[:20])}{', ...' if found.left_out[20:] else ''}")
    client = connect(needs_workers=needs_workers)
    fields = given({"name": name, "team": team, "config": found.config_path})

    def post(sent: dict[str, Incoming], **more: str) -> Document:
        with tempfile.TemporaryFile() as archive:
            write_tar(sent.values(), archive)
            archive.flush()  # httpx asks the disk for its length
            version: Document = client.call(
                "POST", "experiments/", data=fields | more, files={"file": (f"{usual_name}.tar", archive)}
            )
        return version

    try:
        if unchanged := _unchanged(client, name or usual_name, files):
            held = set(unchanged["paths"])
            changed = {path: file for path, file in files.items() if path not in held}
            return client, post(changed, unchanged=json.dumps(unchanged))
    except InvalidArgumentError as error:
        if not error.details.get("lost"):
            raise
        notice("The portal has lost some of these files, so all are sent again.")
    return client, post(files)


def _unchanged(client: Client, name: str, files: dict[str, Incoming]) -> Document | None:
    """The files that the latest experiment of this name holds already, which need not be sent again."""
    named = (
        row for row in client.rows("experiments/") if name in (row["name"], row["name"].rpartition(" (")[0])
    )
    if not (earlier := next(named, None)):
        return None
    held = client.get(f"experiments/{earlier['id']}/versions/{earlier['latest_number']}/")["files"]
    paths = [
        path
        for path, file in files.items()
        if path in held
        and held[path] == {"digest": file.digest(), "size": file.size, "executable": file.executable}
    ]
    return {"experiment": earlier["id"], "version": earlier["latest_number"], "paths": paths}


def read_folder(stack: ExitStack, folder: Path, config: str | None) -> Folder:
    if config and Path(config).is_file() and Path(config).resolve().is_relative_to(folder.resolve()):
        config = Path(config).resolve().relative_to(folder.resolve()).as_posix()  # as the shell completes it
    try:
        if folder.is_dir():
            return Folder.from_directory(folder, config)
        return stack.enter_context(Folder.from_archive(stack.enter_context(folder.open("rb")), config))
    except SeveralConfigsError as error:
        if not can_ask():
            raise
        choices = click.Choice([plain(choice) for choice in error.details["choices"]])
        return read_folder(stack, folder, click.prompt("Which config", type=choices, err=True))
