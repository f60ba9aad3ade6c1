import collections
import re
import runpy

import pytest

from benchmarks.quality.simulated_model import FENCED, PROSE, SimulatedModel
from benchmarks.quality.trial import TASKS, calls_to_reach, curve_of

EDIT = re.compile(r"<<<<<<< SEARCH\n(.*)=======\n(.*)>>>>>>> REPLACE", re.DOTALL)
ASK_FOR_EDIT = "Answer with\n<<<<<<< SEARCH\nold\n=======\nnew\n>>>>>>> REPLACE"


@pytest.fixture(params=TASKS, ids=lambda task: task.name)
def task(request):
    return request.param


@pytest.fixture
def program(task):
    return (task / "init.py").read_text()


def request_for(*programs, system="", after=""):
    shown = "".join(f"```python\n{program}```\n" for program in programs)
    return {"messages": [{"role": "system", "content": system}, {"role": "user", "content": shown + after}]}


def whole(reply):
    return next((text for _, text in FENCED.findall(reply)), None)


def edited(program, reply):
    edit = EDIT.search(reply)
    return program.replace(*edit.groups()) if edit and program.count(edit[1]) == 1 else None


def answers(request, seed=0):
    model = SimulatedModel(seed)
    return [model(request) for _ in range(200)]


def test_the_seed_decides_the_answers(program):
    request = request_for(program)

    assert answers(request, seed=1) == answers(request, seed=1) != answers(request, seed=2)


def test_every_way_of_asking_gets_the_same_change(program):
    requests = [{}, {"system": ASK_FOR_EDIT}, {"after": ASK_FOR_EDIT}]
    models = [SimulatedModel(0) for _ in requests]
    shown = [program, program]
    for _ in range(200):
        rewrite, *edits = (
            model(request_for(*shown, **request)) for model, request in zip(models, requests, strict=True)
        )

        assert [edited(shown[-1], edit) for edit in edits] == [whole(rewrite)] * 2
        shown = [shown[-1], whole(rewrite) or shown[-1]]


def test_most_answers_can_be_scored_and_each_fault_occurs(task, program, tmp_path):
    evaluate = runpy.run_path(str(task / "evaluator.py"))["evaluate"]
    path = tmp_path / "candidate.py"
    seen = collections.Counter()
    for reply in answers(request_for(program)):
        if whole(reply) is None:
            seen["prose" if reply == PROSE else "broken edit"] += 1
            continue
        path.write_text(whole(reply))
        try:
            seen["scored"] += evaluate(path)["combined_score"] >= 0
        except SyntaxError:
            seen["broken program"] += 1

    assert set(seen) == {"prose", "broken edit", "broken program", "scored"}
    assert seen["scored"] > 150


def test_a_reported_error_is_mended_more_often(program):
    broken = re.sub(r"(= .*)\n", r"\1 )\n", program, count=1)

    told, untold = (
        [whole(reply) for reply in answers(request_for(broken, after=after))].count(program)
        for after in ("SyntaxError: unmatched ')'", "")
    )

    assert told > 2 * untold > 0


def test_it_borrows_from_another_program_in_the_prompt(program):
    other = re.sub(r"= (0\.[15]|False)", "= 7.25", program)

    assert any("7.25" in reply for reply in answers(request_for(other, program)))


def test_a_call_that_gives_nothing_still_counts():
    curve = curve_of([0.2, None, 0.1, 0.5])

    assert [calls_to_reach(target, curve) for target in (0.2, 0.3, 0.6)] == [1, 4, float("inf")]
