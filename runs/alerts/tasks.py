from portal.celery import app
from runs.alerts import credits, sending


@app.task(name="alerts.deliver")
def deliver(destination_id: int) -> None:
    sending.deliver(destination_id)


@app.task(name="alerts.read_credits")
def read_credits(connection_id: int) -> None:
    credits.read(connection_id)
