from functools import partial

from experiments.famou import following, logs, orders
from experiments.famou.hybrid import on_portal
from experiments.famou.models import EVALUATOR_LEASES
from portal import carrier
from portal.celery import app


@app.task(name="famou.poll")
def poll() -> None:
    following.poll_due()


@app.task(name="famou.orders")
def carry_out(run_id: int) -> None:
    orders.carry_out(run_id)


@app.task(name="famou.copy_logs")
def copy_logs() -> None:
    logs.copy_due()


@app.task(name="famou.log")
def stream_log(run_id: int) -> None:
    carrier.carry(f"{logs.LEASES}{run_id}", partial(logs.stream, run_id))


@app.task(name="famou.evaluator")
def evaluator(run_id: int) -> None:
    carrier.carry(f"{EVALUATOR_LEASES}{run_id}", partial(on_portal.evaluate, run_id))
