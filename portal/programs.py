"""The processes of a portal: web server, scheduler, and a Celery worker for each queue."""

import os
import socket
import warnings
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any

from celery import signals
from celery.exceptions import SecurityWarning
from django.core.wsgi import get_wsgi_application
from django.urls import get_resolver
from gunicorn.app.base import BaseApplication

from portal import housekeeping
from portal.celery import Queue, app
from portal.workers import beat_forever, evaluation_slots

Programs = dict[str, Callable[[], None]]


def workers(queues: Iterable[Queue], labels: Collection[str] = ()) -> Programs:
    app.loader.import_default_modules()  # once, before the fork
    chosen = list(queues)
    listeners: Programs = {f"{queue} worker": partial(_work, queue) for queue in chosen}
    upkeep = {"heartbeat": partial(beat_forever, chosen, labels), "housekeeping": housekeeping.tidy_forever}
    return {**upkeep, **listeners} if chosen else {}


def whole_portal(listener: socket.socket, queues: Iterable[Queue] = Queue) -> Programs:
    get_resolver().url_patterns  # noqa: B018 (imports every view once, before the fork)
    return {"web": partial(_serve_web, listener), "scheduler": _schedule, **workers(queues)}


def _work(queue: Queue) -> None:
    pool, concurrency = {
        Queue.CONTROL: ("threads", 8),
        Queue.INGEST: ("prefork", 2),
        Queue.EVALUATE: ("prefork", evaluation_slots()),
        Queue.SEARCH: ("solo", 1),  # its tasks only hand work to portal.carrier
    }[queue]
    warnings.filterwarnings("ignore", category=SecurityWarning)  # about pickle as root; messages are JSON
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Celery announces its shutdown there; logs go to stderr
    housekeeping.keep_scratch_at_home()
    app.Worker(
        hostname=f"{queue}.{os.getpid()}@{socket.gethostname()}",
        queues=[queue.value],
        pool_cls=pool,
        concurrency=concurrency,
        quiet=True,
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    ).start()


def _schedule() -> None:
    app.send_task("portal.sweep")  # the first scheduled one is a whole interval away
    app.Beat(quiet=True).run()


@signals.setup_logging.connect
def _keep_django_logging(**_: Any) -> None:
    """Celery leaves logging alone when this signal has a receiver."""


class _WebServer(BaseApplication):
    def __init__(self, **options: Any) -> None:
        self.options = options
        super().__init__()  # type: ignore[no-untyped-call]

    def load_config(self) -> None:
        assert self.cfg
        for name, value in self.options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        housekeeping.keep_scratch_at_home()
        return get_wsgi_application()


def _serve_web(listener: socket.socket) -> None:
    _WebServer(
        bind=f"fd://{listener.detach()}",
        worker_class="gthread",
        workers=1,
        threads=8,
        graceful_timeout=1,
        loglevel="warning",
        control_socket_disable=True,
    ).run()  # type: ignore[no-untyped-call]
