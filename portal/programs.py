"""The processes of a portal: web server, scheduler, and a Celery worker for each queue."""

import os
import socket
import threading
import warnings
from collections.abc import Callable, Iterable
from functools import cache, partial
from importlib import import_module
from typing import Any

from celery import signals
from celery.exceptions import SecurityWarning
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import close_old_connections
from django.urls import get_resolver
from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger

from portal import carrier, housekeeping
from portal.celery import Queue, app, labelled_queue
from portal.pool import ProcessPool
from portal.supervisor import free_what_the_dead_held
from portal.workers import beat_forever, evaluation_slots

Programs = dict[str, Callable[[], None]]


def workers(queues: Iterable[Queue]) -> Programs:
    _load_celery()
    chosen = list(queues)
    listeners: Programs = {f"{queue} worker": partial(_work, queue) for queue in chosen}
    return {"heartbeat": partial(_keep_up, chosen), **listeners} if chosen else {}


def web(listener: socket.socket, processes: int = 1) -> Programs:
    get_resolver().url_patterns  # noqa: B018 (imports every view once, before the fork)
    return {"web": partial(_serve_web, listener, processes)}


def scheduler() -> Programs:
    _load_celery()
    return {"scheduler": _schedule}


def whole_portal(listener: socket.socket, queues: Iterable[Queue] = Queue) -> Programs:
    return web(listener) | scheduler() | workers(queues)


@cache
def _load_celery() -> None:
    """Once, before the fork, where each process would otherwise do so and keep a copy."""
    app.loader.import_default_modules()
    app.finalize()
    for part in ("Worker", "Beat", "amqp", "backend", "events", "log"):
        getattr(app, part)
    for module in ("worker.components", "worker.consumer", "worker.strategy"):
        import_module(f"celery.{module}")


def _keep_up(queues: list[Queue]) -> None:
    threading.Thread(target=housekeeping.tidy_forever, name="housekeeping", daemon=True).start()
    beat_forever(queues, settings.WORKER_LABELS)


def _work(queue: Queue) -> None:
    pool, concurrency = {
        Queue.CONTROL: ("threads", 8),
        Queue.INGEST: (ProcessPool, 2),
        Queue.EVALUATE: (ProcessPool, evaluation_slots()),
        Queue.SEARCH: ("solo", 1),  # its tasks only hand work to portal.carrier
    }[queue]
    warnings.filterwarnings("ignore", category=SecurityWarning)  # about pickle as root; messages are JSON
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Celery announces its shutdown there; logs go to stderr
    housekeeping.keep_scratch_at_home()
    signals.task_prerun.connect(close_old_connections)
    signals.worker_process_init.connect(free_what_the_dead_held)  # the supervisor does not see into a pool
    labels = settings.WORKER_LABELS if queue == Queue.EVALUATE else []
    app.Worker(
        hostname=f"{queue}.{os.getpid()}@{socket.gethostname()}",
        queues=[queue.value, *map(labelled_queue, labels)],
        pool_cls=pool,
        concurrency=concurrency,
        # On Celery's event loop, a busy pool of processes may take no more tasks once Redis has restarted.
        use_eventloop=False if pool is ProcessPool else None,
        quiet=True,
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    ).start()
    carrier.wait_for_winding_down()


def _schedule() -> None:
    app.Beat(quiet=True).run()


@signals.setup_logging.connect
def _keep_django_logging(**_: Any) -> None:
    """Celery leaves logging alone when this signal has a receiver."""


class _WebLog(Logger):
    """Sends gunicorn's lines through Django's handler, for the same format and the same redaction."""

    def setup(self, cfg: Any) -> None:
        self.error_log.setLevel("WARNING")
        self.error_log.propagate = True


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


def _serve_web(listener: socket.socket, processes: int) -> None:
    _WebServer(
        bind=f"fd://{listener.detach()}",
        worker_class="gthread",
        workers=processes,
        threads=8,
        graceful_timeout=1,
        logger_class=_WebLog,
        control_socket_disable=True,
    ).run()  # type: ignore[no-untyped-call]
