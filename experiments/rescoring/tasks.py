from experiments.rescoring import services
from portal.celery import app


@app.task(name=services.TASK)
def collect(rescoring_id: int) -> None:
    services.collect(rescoring_id)
