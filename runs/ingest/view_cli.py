"""`skerry view`: a folder of runs in the browser, with nothing to set up and nothing left behind."""

import os
import sys
import tempfile
import threading
import time
import webbrowser
from collections.abc import Callable
from pathlib import Path

import click

from portal import boot
from portal.cli.machine import listen
from portal.cli.output import plain

DEFAULT_PORT = 8421
FIRST_READING_SECONDS = 5


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(True, False, resolve_path=True, path_type=Path))
@click.option("--port", type=click.IntRange(0, 65535), help=f"Default: {DEFAULT_PORT}, or any that is free.")
@click.option("--no-browser", is_flag=True, help="Only print the link.")
def view(folder: Path, port: int | None, no_browser: bool) -> None:
    """Watch the runs under DIR in the browser, until Ctrl-C. It uses no portal but its own."""
    boot.isolate()
    for name in list(os.environ):
        if name in ("DATABASE_URL", "REDIS_URL") or (name.startswith("SKERRY_") and not _about_reading(name)):
            del os.environ[name]
    with (
        listen("127.0.0.1", DEFAULT_PORT if port is None else port, any_port=port is None) as listener,
        tempfile.TemporaryDirectory(prefix="skerry-view-") as store,
    ):
        port = listener.getsockname()[1]
        url = f"http://127.0.0.1:{port}"
        os.environ.update(SKERRY_HOME=store, SKERRY_COOKIE_PREFIX=f"skerry_view_{port}")
        tempfile.tempdir = store  # workers that are stopped short leave their scratch files
        _create_tables()
        operator = boot.prepare()
        from django.db import connection

        from portal import programs, supervisor
        from portal.celery import Queue
        from portal.services import accounts
        from runs.ingest import viewing

        feed, guest, link = viewing.set_up(operator, folder)
        count = feed.origins.count()
        found = f"{count:,} run{'s' * (count != 1)}" if count else "no run yet"

        def show() -> None:
            # The list of runs does not redraw itself, so small runs are given time to fill it.
            deadline = time.monotonic() + FIRST_READING_SECONDS
            while feed.busy and time.monotonic() < deadline:
                time.sleep(0.1)
            connection.close()
            click.echo(plain(f"Watching {folder}, which holds {found}.\nOpen {url}{link}\nCtrl-C stops it."))
            if not no_browser and _has_screen():
                webbrowser.open(url + accounts.sign_in_path(guest))  # others can see a command line

        started: Callable[[], None] = threading.Thread(target=show, daemon=True).start
        supervisor.supervise(programs.whole_portal(listener, [Queue.CONTROL, Queue.INGEST]), started=started)


def _create_tables() -> None:
    """Straight from the models, which is several times quicker. This store will never be migrated."""
    boot.load_django()
    from django.apps import apps
    from django.conf import settings
    from django.core.management import call_command

    settings.MIGRATION_MODULES = dict.fromkeys(apps.app_configs)
    call_command("migrate", run_syncdb=True, verbosity=0)


def _about_reading(variable: str) -> bool:
    return variable.startswith("SKERRY_MAX_") or variable == "SKERRY_TIME_ZONE"


def _has_screen() -> bool:
    """Without one, Python would start a text browser in this terminal."""
    return sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
