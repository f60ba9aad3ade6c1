from experiments.rescoring import services
from tests.access import PRIVATE


def add(world):
    run = world.rows.run
    rescoring = services.rescore(
        actor=world.owner, run=run, experiment=PRIVATE, version=None, top=1, holdout=False
    )
    world.address("api-run-rescoring.*", pk=run.pk, rescoring_id=rescoring.pk)
    for name in ("run-rescore", "api-run-rescoring-list"):
        world.write(name, experiment=PRIVATE)
