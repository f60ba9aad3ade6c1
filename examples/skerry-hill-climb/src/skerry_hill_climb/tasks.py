from portal.celery import app
from skerry_hill_climb import backend


@app.task(name="hill_climb.advance")
def advance(run_id: int) -> None:
    backend.advance(run_id)
