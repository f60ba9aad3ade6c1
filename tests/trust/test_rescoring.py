import pytest

from experiments import services as experiments
from experiments.rescoring import services
from experiments.rescoring.models import Rescoring
from fleet.models import Job
from portal.errors import InvalidArgumentError
from runs.models import Run, Source
from tests.trust.conftest import add, work


@pytest.fixture
def imported(team):
    run = Run.objects.create(team=team, name="elsewhere", backend="shinka")
    add(run, 1, 2, 3, 4, name="main.py")
    return run


@pytest.fixture
def rescore(member, imported, version):
    usual = {"experiment": "task", "version": None, "top": None, "holdout": False}
    return lambda **values: services.rescore(actor=member, run=imported, **usual | values)


def collected(rescoring):
    for _ in range(2):  # a message may come twice
        services.collect(rescoring.pk)
    return Rescoring.objects.get(pk=rescoring.pk)


def test_new_scores_stand_beside_the_runs_own(imported, rescore, client, viewer):
    rescoring = rescore(top=3)
    work(
        lambda text, job: (
            {"valid": False, "error": "Too slow."} if text == "3" else {"score": -float(text.split()[-1])}
        )
    )

    done = collected(rescoring)

    rows = [(it.number, it.original_score, it.score, it.new_rank, it.error) for it in done.results]
    assert rows == [(3, 4, -4, 2, ""), (2, 3, None, None, "Too slow."), (1, 2, -2, 1, "")]
    imported.refresh_from_db()
    assert (done.is_done, imported.best_score, Job.objects.count()) == (True, 4, 0)
    best = imported.candidates.get(number=3)
    assert list(best.evaluations.values_list("purpose", "score")) == [("search", 4), ("re-score", -4)]
    client.force_login(viewer)
    assert "Too slow." in client.get(done.get_absolute_url()).text


def test_a_candidate_that_tampers_gets_no_new_rank(rescore):
    rescoring = rescore(top=2)
    work(lambda text, job: {"changes": ["the file a.out", *["math.dist"] * (text == "4")]})

    rows = collected(rescoring).results

    assert [(it.tampering, it.new_rank) for it in rows] == [(["math.dist"], None), ([], 1)]


def test_what_cannot_be_scored_says_why(imported, rescore):
    Source.objects.filter(candidate__number=3).update(files={})
    Source.objects.filter(candidate__number=2).update(files={"a.py": "", "b.py": ""})
    rescoring = rescore()
    work(lambda text, job: {"fault": "The disk is full."})
    Job.objects.filter(files={"init.py": "1"}).delete()

    errors = [it.error for it in collected(rescoring).results]

    for error, expected in zip(errors, ["text", "several files", "disk is full", "No worker"], strict=True):
        assert expected in error


def test_a_run_that_is_imported_anew_meanwhile_keeps_its_results(imported, rescore):
    rescoring = rescore(top=1)
    imported.candidates.all().delete()
    work()

    assert [it.score for it in collected(rescoring).results] == [4]


def test_another_teams_experiment_is_not_found(rescore, member, outsider):
    others = outsider.memberships.get().team
    others.memberships.create(user=member, role="member")
    theirs = experiments.copy_example(actor=member, team=others, example="template")

    with pytest.raises(InvalidArgumentError, match="has no experiment"):
        rescore(experiment=str(theirs.experiment_id))
