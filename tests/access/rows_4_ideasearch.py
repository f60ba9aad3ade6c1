from ideasearch import services
from ideasearch.models import OriginalFile
from tests.access import PRIVATE


def add(world):
    values = {"example": "pi", "models": ["tuner"], "name": PRIVATE, "prologue": PRIVATE}
    run = services.launch(actor=world.owner, values=values, confirmed=False)
    OriginalFile.objects.create(run=run, path="log/diary.txt", content=PRIVATE.encode())

    world.address("(api-)?search.*", pk=run.pk)
    for name in ("search-new", "api-search-list"):
        world.write(name, team=world.team.name, example="pi", models="tuner")
