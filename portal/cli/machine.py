"""Commands that act on this machine."""

import contextlib
import errno
import logging
import os
import signal
import socket
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click
import psutil
from filelock import FileLock, Timeout

from portal import boot
from portal.cli import local
from portal.cli.output import answer, command, notice
from portal.errors import InvalidArgumentError
from portal.home import home

if TYPE_CHECKING:
    from portal.models import User

logger = logging.getLogger(__name__)

WORKER_GRACE_SECONDS = 25  # within the 30 s that Kubernetes allows

port_option = click.option(
    "--port", type=click.IntRange(0, 65535), default=local.DEFAULT_PORT, show_default=True
)
host_option = click.option(
    "--host", default="127.0.0.1", show_default=True, help="The IPv4 address to listen on."
)


def _remember_labels(context: click.Context, parameter: click.Parameter, labels: str | None) -> None:
    if labels is not None:
        os.environ["SKERRY_WORKER_LABELS"] = labels


labels_option = click.option(
    "--labels",
    expose_value=False,
    callback=_remember_labels,
    help="What this machine offers evaluators, such as gpu, with commas.",
)


@click.command()
@port_option
@host_option
@labels_option
@click.option("--demo", is_flag=True, help="Launch a bundled example, which needs no key.")
@click.option("--detached", is_flag=True, hidden=True)
def serve(port: int, host: str, demo: bool, detached: bool) -> None:
    """Run the web server, the workers and the scheduler, until Ctrl-C."""
    with _prepared_portal(host, port, any_port=detached) as (listener, url, operator):
        from portal import programs, registries, supervisor

        if demo:
            for entry in registries.demos.values():
                entry.launch(operator)
        greeting = f"Skerry is running at {url}, with its data in {home()}."
        if not detached:  # a link must not end up in the log
            greeting += f"\nSign in (the link works once): {_sign_in_link(operator, url)}\nCtrl-C stops it."
        with local.announced(url):
            supervisor.supervise(programs.whole_portal(listener), started=lambda: click.echo(greeting))


@click.command()
@port_option
@host_option
@click.option("--processes", type=click.IntRange(1, 64), default=1, show_default=True)
def web(port: int, host: str, processes: int) -> None:
    """Bring the database up to date and run the web server alone, until Ctrl-C."""
    if processes > 1 and not os.environ.get("REDIS_URL"):
        raise InvalidArgumentError("Several processes need REDIS_URL, where they count requests together.")
    with _prepared_portal(host, port) as (listener, url, _), local.announced(url):
        from portal import programs, supervisor

        supervisor.supervise(programs.web(listener, processes), started=lambda: _say(f"Listening at {url}."))


@click.command()
def scheduler() -> None:
    """Run the scheduler alone, until Ctrl-C. It sends the sweeps that find waiting work."""
    boot.isolate()
    boot.load_django()
    from portal import programs, supervisor

    supervisor.supervise(programs.scheduler(), started=lambda: _say("Scheduling."))


def _say(text: str) -> None:
    logger.setLevel(logging.INFO)
    logger.info(text)


@contextlib.contextmanager
def _prepared_portal(
    host: str, port: int, *, any_port: bool = False
) -> Iterator[tuple[socket.socket, str, "User"]]:
    boot.isolate()
    with only_portal(), listen(host, port, any_port=any_port) as listener:
        address, port = listener.getsockname()
        if address != "127.0.0.1":
            os.environ["SKERRY_ALLOWED_HOSTS"] = f"{address},{os.environ.get('SKERRY_ALLOWED_HOSTS', '')}"
        boot.load_django()
        from portal import doctor, plugins

        plugins.check_plugins()
        operator = boot.prepare()
        doctor.leave_landmark()
        yield listener, f"http://{'127.0.0.1' if address == '0.0.0.0' else address}:{port}", operator


def _sign_in_link(user: "User", local_url: str) -> str:
    from django.conf import settings

    from portal.services import accounts

    return f"{settings.PUBLIC_URL or local_url}{accounts.sign_in_path(user)}"


@contextlib.contextmanager
def only_portal() -> Iterator[None]:
    lock = FileLock(home() / "serve.lock")
    try:
        lock.acquire(timeout=2)  # time for the children of a killed portal to notice
    except Timeout:
        where = f" at {portal.url}" if (portal := local.serving()) else ""
        raise InvalidArgumentError(
            f"Skerry is already running{where} for {home()}. "
            "`skerry sign-in` lets you in; `skerry stop` ends it."
        ) from None
    try:
        yield
    finally:
        lock.release()


def listen(host: str, port: int, *, any_port: bool) -> socket.socket:
    try:
        return socket.create_server((host, port), backlog=1024)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise InvalidArgumentError(f"Cannot listen on {host}:{port}: {error.strerror}.") from None
        if not any_port:
            raise InvalidArgumentError(
                f"Port {port} is already in use. Choose another with --port."
            ) from None
        return socket.create_server((host, 0), backlog=1024)


@click.command()
@click.option("--queues", help="Some of control, ingest, evaluate and search, with commas. Default: all.")
@labels_option
@click.option(
    "--grace",
    type=click.FloatRange(0),
    default=WORKER_GRACE_SECONDS,
    show_default=True,
    metavar="S",
    help="How long model calls and evaluations may take to finish, once it is told to stop.",
)
def worker(queues: str | None, grace: float) -> None:
    """Join the fleet, until Ctrl-C."""
    boot.isolate()
    boot.load_django()
    from portal import doctor, plugins, programs, supervisor
    from portal.celery import Queue

    try:
        chosen = [Queue(name.strip()) for name in queues.split(",")] if queues else list(Queue)
    except ValueError as error:
        raise InvalidArgumentError(f"{error}. The queues are {', '.join(Queue)}.") from None
    plugins.check_plugins()
    doctor.require_fit_to_join()
    supervisor.supervise(
        programs.workers(chosen), started=lambda: _say(f"Working on {', '.join(chosen)}."), grace=grace
    )


@click.command(add_help_option=False, context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def manage(arguments: tuple[str, ...]) -> None:
    """Run one of Django's commands."""
    from django.core.management import execute_from_command_line

    boot.load_django()
    execute_from_command_line(["skerry manage", *arguments])


@command()
def stop() -> None:
    """End this machine's portal. Its runs carry on when it next starts."""
    if portal := local.serving():
        with contextlib.suppress(psutil.NoSuchProcess):
            psutil.Process(portal.pid).send_signal(signal.SIGTERM)
        with FileLock(home() / "serve.lock"):
            pass
    answer({"stopped": bool(portal)}, "Stopped." if portal else "No portal is running.")


@command()
@click.argument("username", required=False)
def sign_in(username: str | None) -> None:
    """Print a one-time sign-in link, for the site administrator or another user.

    Also renews this machine's token file, if its token was revoked.
    """
    operator = boot.prepare()
    from portal.models import User

    user = User.objects.filter(username=username or operator.username, is_active=True).first()
    if user is None:
        raise InvalidArgumentError(f"There is no active user {username!r}.")
    if not local.serving():
        notice("No portal is running. The link works once you run `skerry serve`.")
    url = _sign_in_link(user, local.usual_url())
    answer({"url": url}, url)
