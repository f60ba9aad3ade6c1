"""What must hold once the faults are over. Each check yields a sentence for each breach."""

import collections
import json

from tests.faults.clouds import STATION_IDEAS
from tests.faults.workload import CHAIN_ROUNDS

CANDIDATES = """
SELECT c.run_id, c.number, c.digest, c.score, c.error, CAST(s.files AS text)
FROM runs_candidate c LEFT JOIN runs_source s ON s.candidate_id = c.id ORDER BY c.run_id, c.number
"""


def _doubled(things):
    return [thing for thing, count in collections.Counter(things).items() if count > 1]


def no_candidate_lost_or_doubled(work):
    rows = work.stack.rows(CANDIDATES)
    now = {(run, number): (digest, score) for run, number, digest, score, *_ in rows}
    for place, facts in work.seen.items():
        if now.get(place) != facts:
            yield f"Run {place[0]}'s candidate {place[1]} was {facts}, and is {now.get(place)}."
    for run, _ in _doubled((run, digest) for run, _, digest, *_ in rows if digest):
        yield f"Run {run} has one text twice."
    numbers = collections.defaultdict(list)
    for run, number in now:
        numbers[run].append(number)
    planned = dict(work.stack.rows("SELECT id, planned FROM runs_run"))
    in_cloud = {each.name.replace("_", "-"): each for each in work.famou.experiments.values()}
    for run in work.runs():
        if numbers[run.id] != list(range(run.candidates)):
            yield f"{run.name} counts {run.candidates} candidates, and has {numbers[run.id]}."
        if run.state == "completed":
            if run.name in in_cloud:
                made = len(in_cloud[run.name].solutions) + (run.kind == "hybrid")  # with its seed
            else:
                made = {"ingest": work.written + 1, "magnus": STATION_IDEAS}.get(run.kind, planned[run.id])
            if run.candidates != made:
                yield f"{run.name} completed with {run.candidates} candidates of {made}."


def every_score_is_the_evaluators(work):
    """Every text here is valid, and scores the number in it. No fault may count against a candidate."""
    scored_here = {run.id: run.name for run in work.runs() if run.kind in ("fleet", "chain", "hybrid")}
    for run, number, _, score, error, files in work.stack.rows(CANDIDATES):
        if run in scored_here:
            text = "".join(json.loads(files).values())
            if not text or score != float(text.removeprefix("X =").split()[0]):
                yield f"{scored_here[run]}'s candidate {number}, {text!r}, scored {score}: {error[:200]}"


def no_second_paid_launch(work):
    launched = [each.name.replace("_", "-") for each in work.famou.experiments.values()]
    launched += [job.request["parameters"]["prologue"].strip() for job in work.station.searches]
    for name in _doubled(launched):
        yield f"{name} was launched twice."
    known = work.stack.rows(
        "SELECT exp_id FROM famou_cloudexperiment UNION SELECT job_id FROM ideasearch_stationjob"
    )
    for stray in {*work.famou.experiments, *(job.id for job in work.station.searches)} - {
        x for (x,) in known
    }:
        yield f"No run follows {stray}, which was paid for."
    for name in _doubled(run.name for run in work.runs()):
        yield f"There are two runs named {name}."
    chains = collections.defaultdict(list)
    for run in work.runs():
        if run.kind == "chain":
            chains[run.name.partition(",")[0]].append(run.state)
    for name, states in chains.items():
        if len(states) != CHAIN_ROUNDS and "failed" not in states:
            yield f"{name} has {len(states)} rounds."


def one_evaluator_at_a_time(work):
    """Famou knows no fencing, so a worker frozen just before it asks still sends that one request."""
    for (experiment, _, sender), count in work.famou.rivals.items():
        if count > 1:
            yield f"Process {sender} asked {count} times for tasks of {experiment} under another's lease."
    for experiment in set(work.famou.overlaps):
        yield f"One process ran two evaluators of {experiment}."
    for experiment in work.famou.experiments.values():
        for task in experiment.tasks.values():
            if len({json.dumps(result, sort_keys=True) for result in task.results}) > 1:
                yield f"{experiment.name} got different results for {task.id}."
    if not work.famou.assignments:
        yield "No request for tasks was witnessed."


def every_run_ended(work):
    runs = work.runs()
    for run in runs:
        if not run.is_over or run.state == "cancelled" or (run.state == "failed" and not run.error):
            yield f"{run.name} is {run.state}, with no reason."
    for lost in set(work.accepted) - {run.id for run in runs}:
        yield f"Run {lost} was accepted, and is gone."


CHECKS = [
    no_candidate_lost_or_doubled,
    every_score_is_the_evaluators,
    no_second_paid_launch,
    one_evaluator_at_a_time,
    every_run_ended,
]
