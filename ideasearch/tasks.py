from ideasearch.database import rounds
from ideasearch.magnus import backend, scoring
from portal.celery import app


@app.task(name="ideasearch.advance")
def advance(run_id: int) -> None:
    backend.advance(run_id, downloading=False)


@app.task(name="ideasearch.collect")
def collect(run_id: int) -> None:
    backend.advance(run_id, downloading=True)


@app.task(name="ideasearch.score")
def score(evaluator_id: int) -> None:
    scoring.score(evaluator_id)


@app.task(name=rounds.TASK)
def summarise(run_id: int) -> None:
    rounds.summarise(run_id)
