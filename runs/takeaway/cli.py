"""Commands that download tables, the report and the winner's folder."""

import tempfile
import zipfile
from email.message import EmailMessage
from pathlib import Path
from typing import Any

import click
import httpx

from portal.cli.client import connect, given
from portal.cli.output import answer, command
from portal.cli.saving import new_folder, output_option, save_new
from runs.cli import run_argument
from runs.finding.cli import candidate_filters, run_filters

format_option = click.option(
    "--format", "to", type=click.Choice(["csv", "jsonl"]), default="csv", show_default=True
)


def _name_of(response: httpx.Response) -> str:
    headers = EmailMessage()
    headers["Content-Disposition"] = response.headers["Content-Disposition"]
    return str(headers.get_filename())


def _download(path: str, output: Path, **query: Any) -> None:
    with connect().stream("GET", path, params=given(query)) as response:
        saved = save_new(output, _name_of(response), response.iter_bytes())
    answer({"path": str(saved)}, str(saved))


@command()
@run_argument
@format_option
@click.option("--code", is_flag=True, help="Include each candidate's files.")
@candidate_filters
@output_option
def export(run_id: int, output: Path, **query: Any) -> None:
    """Download a run's candidates as a table."""
    _download(f"runs/{run_id}/export/", output, **query)


@command("export-runs")
@format_option
@run_filters
@output_option
def export_runs(output: Path, **query: Any) -> None:
    """Download the list of runs as a table."""
    _download("runs/export/", output, **query)


@command()
@run_argument
@output_option
def report(run_id: int, output: Path) -> None:
    """Download a run's report, as one HTML file."""
    _download(f"runs/{run_id}/report/", output)


@command("export-winner")
@run_argument
@click.option("--number", type=int, help="A candidate to take in place of the best.")
@output_option
def winner(run_id: int, number: int | None, output: Path) -> None:
    """Download the best candidate in its experiment's folder, ready to run again."""
    with tempfile.TemporaryFile() as spool:
        with connect().stream("GET", f"runs/{run_id}/winner/", params=given({"number": number})) as response:
            spool.writelines(response.iter_bytes())
        folder = new_folder(output, _name_of(response).removesuffix(".zip"))
        with zipfile.ZipFile(spool) as archive:
            for entry in archive.infolist():
                with archive.open(entry) as content:
                    saved = save_new(folder, entry.filename.partition("/")[2], content)
                if entry.external_attr >> 16 & 0o100:
                    saved.chmod(0o755)
    answer({"path": str(folder)}, str(folder))
