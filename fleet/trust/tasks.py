from fleet.trust import reviewing
from portal.celery import app


@app.task(name=reviewing.TASK)
def review(run_id: int) -> None:
    reviewing.review(run_id)
