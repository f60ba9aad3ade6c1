from portal.celery import app
from runs.finding import index
from runs.upkeep import purging


@app.task(name="runs.shelve")
def shelve() -> None:
    index.catch_up()


@app.task(name="runs.purge")
def purge() -> None:
    purging.purge()
