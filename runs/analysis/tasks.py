from portal.celery import app
from runs.analysis import summarising


@app.task(name=summarising.TASK)
def summarise(run_id: int) -> None:
    summarising.summarise(run_id)
