"""Commands that bring runs in."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import click
import tenacity

from portal import limits
from portal.cli.client import Client, connect, given
from portal.cli.options import team_option
from portal.cli.output import answer, command, notice, table
from portal.errors import InvalidArgumentError, NetworkError
from runs.ingest.sending import Document, Mirror

PATIENCE_SECONDS = 120

Show = Callable[[str], None]


@command()
@click.argument("path", metavar="DIR", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.option("--follow", "-f", is_flag=True, help="Keep sending changes and new runs, until Ctrl-C.")
@click.option("--again", is_flag=True, help="Also send runs that were deleted on the portal.")
@team_option
def ingest(path: Path, follow: bool, again: bool, team: str | None) -> None:
    """Import every run under DIR, sending only what changed. DIR may also be a zip or tar archive."""
    if follow and not path.is_dir():
        raise InvalidArgumentError("--follow needs a folder, not an archive.")
    client = connect(needs_workers=True)
    with _status_line() as show:
        if path.is_dir():
            sources, problems = _mirror(client, path, team, follow, again, show)
        else:
            sources, problems = _upload(client, path, team, show)
    runs = [client.get(f"runs/{source['run']}/") for source in sources]
    for run, source in zip(runs, sources, strict=True):
        run["source"] = source
        run["damaged"] = client.get(f"sources/{run['id']}/damage/", limit=1)["count"]
    rows = [
        [
            r["id"],
            r["name"],
            r["backend"],
            r["state"],
            r["source"]["liveness"],
            r["candidates"],
            r["best_score"],
            r["damaged"] or "",
            r["url"],
        ]
        for r in runs
    ]
    text = table(["RUN", "NAME", "FORMAT", "STATE", "PROCESS", "CANDIDATES", "BEST", "DAMAGED", "PAGE"], rows)
    if problems:
        if runs:
            notice(text)
        raise InvalidArgumentError(" ".join(problems), runs=runs)
    answer(runs, text)


def _mirror(
    client: Client, path: Path, team: str | None, follow: bool, again: bool, show: Show
) -> tuple[list[Document], list[str]]:
    mirror, sent, said = Mirror(client, path, team, may_be_empty=follow, again=again), 0, set[str]()
    heard_at = time.monotonic()

    def problems() -> list[str]:
        found = {run.source["location"]: run.problem or run.source["problem"] for run in mirror.runs.values()}
        return [*mirror.left_out, *(f"{where}: {problem}" for where, problem in found.items() if problem)]

    def say_once(lines: Iterable[str]) -> None:
        for line in sorted(set(lines) - said):
            notice(line)
            said.add(line)

    @tenacity.retry(
        retry=tenacity.retry_if_exception_type(NetworkError),
        wait=tenacity.wait_exponential(0.25, max=15),
        stop=lambda state: not follow and time.monotonic() - heard_at > PATIENCE_SECONDS,
        before_sleep=lambda state: notice(f"{state.outcome and state.outcome.exception()} Trying again."),
        reraise=True,
    )
    def sync(files: bool) -> None:
        nonlocal sent, heard_at
        for size in filter(None, mirror.sync(files=files)):
            sent, heard_at = sent + size, time.monotonic()
            show(f"Sent {sent / limits.MB:,.1f} MB")
        heard_at = time.monotonic()
        say_once(mirror.dismissed.values())

    try:
        sync(files=True)
        while follow or not all(run.settled for run in mirror.runs.values()):
            sources = [run.source for run in mirror.runs.values()]
            show(f"Sent {sent / limits.MB:,.1f} MB. {_progress(sources)}")
            if follow:
                news = {f"Following run {source['run']}: {source['location']}" for source in sources}
                say_once([*news, *problems()])
            time.sleep(0.5 if follow else 0.2)
            sync(files=follow)
    except KeyboardInterrupt:
        notice("Stopped. The same command carries on from here.")
        if not follow:
            raise
    return [run.source for run in mirror.runs.values()], problems()


def _upload(client: Client, path: Path, team: str | None, show: Show) -> tuple[list[Document], list[str]]:
    limits.IMPORT_BYTES.check(path.stat().st_size, "The archive")
    show("Uploading")
    with path.open("rb") as file:
        feed = client.call("POST", "imports/archives/", data=given({"team": team}), files={"file": file})
    while True:
        feed = client.get(f"imports/{feed['id']}/")
        sources = list(client.rows(f"imports/{feed['id']}/sources/"))
        if not feed["busy"]:
            return sources, [row["problem"] for row in (feed, *sources) if row["problem"]]
        show(_progress(sources))
        time.sleep(0.2)


def _progress(sources: list[Document]) -> str:
    under_way = "".join(f", {it['percent_read']}% of run {it['run']}" for it in sources if it["percent_read"])
    return f"Read {sum(not source['due'] for source in sources)} of {len(sources)} runs{under_way}"


@contextlib.contextmanager
def _status_line() -> Iterator[Show]:
    from rich.console import Console

    with Console(stderr=True).status("Looking for runs") as status:
        yield status.update


@command()
@click.option("--add-root", metavar="PATH", help="Follow a folder on the server (site administrators).")
@click.option(
    "--remove-root", metavar="ID", type=click.IntRange(1), help="Stop following one. Its runs stay."
)
@team_option
def imports(add_root: str | None, remove_root: int | None, team: str | None) -> None:
    """List the folders and archives that runs are imported from."""
    client = connect(needs_workers=bool(add_root))
    if add_root:
        client.post("imports/roots/", path=add_root, team=team)
    if remove_root:
        client.call("DELETE", f"imports/{remove_root}/")
    found: list[Any] = list(client.rows("imports/"))
    rows = [
        [
            it["id"],
            it["way"],
            it["location"],
            it["team"],
            it["problem"] if it["followed"] else "Not followed.",
        ]
        for it in found
    ]
    answer(found, table(["ID", "WAY", "LOCATION", "TEAM", "NOTE"], rows))
