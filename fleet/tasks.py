from functools import partial
from typing import Any

from celery import signals
from django.db import connection

from fleet import driver, evaluating, services
from portal import carrier
from portal.celery import Queue, app


@app.task(name="fleet.search")
def search(run_id: int) -> None:
    carrier.carry(services.lease_name(run_id), partial(driver.drive, run_id), winds_down=True)


@app.task(name="fleet.evaluate")
def evaluate() -> None:
    evaluating.drain()


@signals.worker_ready.connect
def _describe_machine(**_: Any) -> None:
    if Queue.EVALUATE in app.amqp.queues.consume_from:
        evaluating.describe_this_machine()
        connection.close()  # this process forks
