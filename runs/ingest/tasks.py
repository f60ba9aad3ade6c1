from portal.celery import app
from runs.ingest import draining, scanning


@app.task(name="ingest.scan", is_wanted=staticmethod(scanning.follows_a_folder))
def scan() -> None:
    scanning.scan()


@app.task(name="ingest.drain")
def drain() -> None:
    draining.drain()


app.add_periodic_task(1, scan.s(), name="scan", expires=2)
