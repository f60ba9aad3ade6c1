import logging

from portal.celery import app
from portal.registries import sweeps

logger = logging.getLogger(__name__)


@app.task(name="portal.sweep")
def sweep() -> None:
    for name, entry in sweeps.items():
        try:
            entry.run()
        except Exception:  # one plugin's failure must not stop the others' work
            logger.exception("The sweep %r failed", name)
