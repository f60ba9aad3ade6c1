import time

import click

from portal.cli.client import connect
from portal.cli.output import answer, command, notice, table
from runs.cli import Document, run_argument


@command()
@run_argument
@click.argument("experiment", required=False)
@click.option("--version", type=int, help="The experiment's version. Default: the latest.")
@click.option("--top", type=int, metavar="N", help="How many of the best. Default: 10.")
@click.option("--holdout", is_flag=True, help="Use the experiment's hold-out evaluator.")
@click.option("--no-wait", is_flag=True, help="Do not wait for the scores.")
def rescore(run_id: int, experiment: str | None, no_wait: bool, **fields: object) -> None:
    """Score a run's best again with the evaluator of EXPERIMENT, a name or an id.

    With nothing but RUN, show its latest re-scoring.
    """
    path = f"runs/{run_id}/rescorings/"
    if experiment is None and not any(fields.values()):
        latest = next(iter(connect().rows(path)), None)
        return answer(latest, _text(latest) if latest else "Not re-scored yet. Name an experiment to do so.")
    client = connect(needs_workers=True)
    found, began = client.post(path, experiment=experiment, **fields), time.monotonic()
    try:
        while not (found["done"] or no_wait):
            time.sleep(min(2, 0.1 + (time.monotonic() - began) / 10))
            found = client.get(f"{path}{found['id']}/")
    except KeyboardInterrupt:
        notice(f"The workers go on. `skerry rescore {run_id}` shows how far they are.")
    return answer(found, _text(found))


def _text(rescoring: Document) -> str:
    rows = [
        [row["number"], row["rank"], row["original_score"], row["score"], row["new_rank"], _note(row)]
        for row in rescoring["results"]
    ]
    seed = ["seed", None, None, rescoring["seed"]["score"], None, _note(rescoring["seed"])]
    return table(["CANDIDATE", "RANK", "SCORE", "RE-SCORED", "NEW RANK", "NOTE"], [*rows, seed])


def _note(row: Document) -> str:
    if row["tampering"]:
        return f"Changed {', '.join(row['tampering'][:5])}"
    return str(row["error"]) if row["done"] else "waiting"
