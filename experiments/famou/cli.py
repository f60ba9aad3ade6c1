"""Commands for Famou runs and accounts."""

import hashlib
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from email.message import Message
from pathlib import Path
from typing import Any

import click

from experiments.cli import Launch, config_option, grant_options, read_folder
from experiments.config import read_config, read_text
from experiments.famou import configs
from experiments.famou.configs import Bundle
from experiments.famou.hybrid.loop import MOST_CONCURRENT
from experiments.famou.hybrid.on_this_machine import LeasedEvaluator, bench_for, send_test
from experiments.folders import Folder
from fleet.sandbox import Grants, Outcome
from portal.cli.client import Client, connect
from portal.cli.options import team_option, together
from portal.cli.output import answer, command, notice, preview_text, table
from portal.cli.saving import output_option, save_new
from portal.files import text_at
from runs.cli import (
    Document,
    action_command,
    dry_run_option,
    follow,
    run_argument,
    show_run,
    take_action,
    yes_option,
)

Command = Callable[..., None]
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


class FamouLaunch(Launch):
    """With `--evaluator-on here`, tests first, uploads three files, and then stays as the evaluator."""

    address_variable, key_variable = "FAMOU_API_URL", "FAMOU_API_KEY"
    tested: Outcome | None = None

    def to_upload(self) -> Folder:
        folder, options = self.folder, self.options
        if options["evaluator_on"] != "here":
            return folder
        bundle = Bundle.of(folder.files, folder.config_path, configs.mode_for(options))
        self.tested = _local_test(folder, bundle, options["test_timeout"], Grants(**self.grants))
        return replace(folder, files=bundle.files, config_path=configs.CONFIG_NAME, left_out=[])

    def attend(self, client: Client, run: Document, *, wait: bool) -> None:
        if self.tested:
            send_test(client, run["id"], self.tested)
            run = client.get(f"runs/{run['id']}/")
            if wait and run["state"] != "failed":
                return _evaluate(client, run["id"], self.folder, None, Grants(**self.grants))
        return super().attend(client, run, wait=wait)

    def has_started(self, run: Document) -> bool:
        return bool(run["backend_status"]) or super().has_started(run)


def _local_test(folder: Folder, bundle: Bundle, seconds: float | None, grants: Grants) -> Outcome:
    name = bundle.config.initial_program
    with bench_for(folder, grants) as bench:
        seed = read_text(folder.files, name)
        return bench.test(name, seed, seconds or configs.TEST_SECONDS, configs.timeouts(bundle.document))


@command()
@run_argument
@click.option("--folder", type=FOLDER, required=True, help="The experiment's folder, with its evaluator.")
@config_option
@click.option("--max-concurrent", type=click.IntRange(1, MOST_CONCURRENT), help="Default: as launched.")
@grant_options
def evaluator(
    run_id: int, folder: Path, config: str | None, max_concurrent: int | None, **grants: Any
) -> None:
    """Score a hybrid Famou run's candidates on this machine, until it is over."""
    with ExitStack() as stack:
        found = read_folder(stack, folder, config)
        _evaluate(connect(needs_workers=True), run_id, found, max_concurrent, Grants(**grants))


def _evaluate(client: Client, run_id: int, folder: Folder, at_once: int | None, grants: Grants) -> None:
    try:
        with bench_for(folder, grants) as bench:
            LeasedEvaluator(client, run_id, bench).run(at_once)
    except KeyboardInterrupt:
        notice("The experiment goes on, and waits for its evaluator.")
        return show_run(client.get(f"runs/{run_id}/"))
    return follow(client, client.get(f"runs/{run_id}/"))


@command()
@run_argument
@click.option("--max-iterations", type=int, metavar="N", help="A higher budget.")
@click.option("--prompt", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="A new prompt.")
@click.option("--folder", type=FOLDER, help="Take both from the edited folder, and list what is ignored.")
@config_option
@dry_run_option
@yes_option
def update(
    run_id: int,
    max_iterations: int | None,
    prompt: Path | None,
    folder: Path | None,
    config: str | None,
    dry_run: bool,
    yes: bool,
) -> None:
    """Change the prompt or raise the budget of a running or paused Famou run."""
    fields: Document = {"max_iterations": max_iterations}
    if folder:
        hybrid = connect().get(f"runs/{run_id}/famou/")["mode"] == "hybrid"
        with ExitStack() as stack:
            fields |= _edits(read_folder(stack, folder, config), hybrid=hybrid)
    if prompt:
        fields["prompt"] = text_at(prompt)
    take_action(run_id, "update", fields, yes=yes, dry_run=dry_run, needs_workers=True)


def _edits(folder: Folder, *, hybrid: bool) -> Document:
    config = read_config(folder.files, folder.config_path)
    hashes = {}
    for path, file in configs.chosen_files(folder.files, folder.config_path, config, hybrid=hybrid).items():
        with file.open() as content:
            hashes[path] = hashlib.file_digest(content, "md5").hexdigest()  # type: ignore[call-overload]
    texts = {"config": folder.config_path, "prompt": config.system_message}
    return {"hashes": hashes, **{name: read_text(folder.files, path) for name, path in texts.items()}}


@click.group()
def famou() -> None:
    """The Famou cloud: account, adoption, leaderboard, manifest, report and more."""


def subcommand(name: str | None = None) -> Callable[[Command], click.Command]:
    def add(function: Command) -> click.Command:
        famou.add_command(made := command(name)(function))
        return made

    return add


account_options = together(
    click.option("--connection", type=int, metavar="ID", help="Default: FAMOU_API_KEY, or the team's."),
    team_option,
)


def _ask_account(what: str, fields: Document, *, needs_workers: bool = False) -> Any:
    FamouLaunch.add_own_key(fields)
    return connect(needs_workers=needs_workers).post(f"famou/{what}/", **fields)


def _table(rows: list[Document], *columns: str) -> str:
    return table(
        [name.replace("_", " ").upper() for name in columns], [[row[c] for c in columns] for row in rows]
    )


@subcommand()
@account_options
def account(**fields: Any) -> None:
    """Show the account's identity, credits and expiry dates."""
    found = _ask_account("account", fields)
    credits = _table(found["credits"], "kind", "plan_name", "remain", "total", "unit", "expire_at")
    answer(found, f"{preview_text(found | {'credits': None})}\n\n{credits}")


@subcommand("list")
@click.option("--status", help="Only those with this status, such as RUNNING.")
@account_options
def list_experiments(**fields: Any) -> None:
    """List the account's experiments, wherever they were started."""
    rows = _ask_account("experiments", fields)["results"]
    answer(rows, _table(rows, "exp_id", "name", "status", "cloud_type", "create_time", "run"))


@subcommand()
@click.argument("exp_id")
@account_options
def adopt(**fields: Any) -> None:
    """Follow an experiment that was started elsewhere, as a run."""
    show_run(_ask_account("adopt", fields, needs_workers=True))


@subcommand()
@click.argument("connection", type=click.IntRange(1, 10**17))
@click.option("--evaluation-wait-hours", type=int, required=True, help="From 48 to 120.")
def allow(connection: int, **fields: Any) -> None:
    """Set a connection's limit on evaluation_wait_hours."""
    saved = connect().call("PUT", f"famou/connections/{connection}/allowance/", json=fields)
    answer(saved, preview_text(saved))


@subcommand("test")
@click.argument("folder", type=FOLDER)
@config_option
@click.option(
    "--timeout", type=click.FloatRange(0, min_open=True), default=configs.TEST_SECONDS, show_default=True
)
@grant_options
def local_test(folder: Path, config: str | None, timeout: float, **grants: Any) -> None:
    """Check FOLDER by Famou's rules and score its seed on this machine. Nothing leaves it."""
    with ExitStack() as stack:
        found = read_folder(stack, folder, config)
        bundle = Bundle.of(found.files, found.config_path)
        outcome = _local_test(found, bundle, timeout, Grants(**grants))
    result = {"score": outcome.score, **configs.timeouts(bundle.document), "warnings": bundle.warnings}
    answer(result | {"metrics": outcome.metrics}, preview_text(result))


@subcommand()
@run_argument
def status(run_id: int) -> None:
    """Show status, iterations, stage and the evaluator's health, field by field."""
    found = connect().get(f"runs/{run_id}/famou/")
    answer(found, preview_text(found | {"evaluator": None} | (found["evaluator"] or {})))


@subcommand()
@run_argument
@click.option("--top", type=int, metavar="N", help="Default: 20.")
def leaderboard(run_id: int, top: int | None) -> None:
    """Show Famou's ranking, without downloading code."""
    rows = connect().get(f"runs/{run_id}/famou/leaderboard/", top=top)["results"]
    answer(rows, _table(rows, "rank", "score", "generation", "island_id", "status"))


@subcommand()
@run_argument
def manifest(run_id: int) -> None:
    """List the files that Famou has."""
    found = connect().get(f"runs/{run_id}/famou/manifest/")
    answer(found, "\n".join([_table(found["files"], "path", "size", "hash_code"), *found["warnings"]]))


@subcommand()
@run_argument
@click.option("--lines", type=click.IntRange(1, 1000), default=100, show_default=True)
def trace(run_id: int, lines: int) -> None:
    """Print the end of the hybrid evaluator's trace."""
    rows = connect().get(f"runs/{run_id}/famou/evaluator/trace/", limit=lines)["results"][::-1]
    answer(rows, "\n".join(f"{row['at'][:19]} {row['text']}" for row in rows))


def _download_command(what: str, summary: str) -> None:
    @subcommand(what)
    @run_argument
    @output_option
    def download(run_id: int, output: Path) -> None:
        with connect().stream("GET", f"runs/{run_id}/famou/{what}/") as response:
            header = Message()
            header["Content-Disposition"] = response.headers["Content-Disposition"]
            path = save_new(output, header.get_filename(what), response.iter_bytes())
        answer({"path": str(path)}, str(path))

    download.help = summary


_download_command("report", "Download the report, in whatever format it comes.")
_download_command("log", "Download the run's log, with Famou's lines in it.")
famou.add_command(action_command("refresh", "Ask Famou now, without waiting for the next poll."))
famou.add_command(
    action_command("delete", "Delete the experiment on Famou. Skerry keeps the run.", needs_workers=True)
)
