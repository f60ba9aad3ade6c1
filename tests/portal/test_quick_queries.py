"""portal.prepared and portal.bulk must give what the ORM gives."""

import math

import pytest
from django.db import connection
from django.forms import model_to_dict

from portal import bulk
from portal.prepared import planned, prepared
from runs.models import Candidate, Evaluation, Run
from tests.factories import add_candidates


@pytest.fixture
def run(team):
    return Run.objects.create(team=team, name="Quick", backend="gone")


def chosen(run_id, numbers, *, valid):
    return Candidate.objects.filter(run=run_id, number__in=numbers, score__isnull=not valid).order_by(
        "number"
    )


@pytest.mark.parametrize("compiled", [prepared, planned])
@pytest.mark.parametrize("valid", [True, False])
def test_a_prepared_query_gives_the_orms_rows_for_lists_of_any_length(run, valid, compiled):
    add_candidates(run, [None, 1.0, 2.0] * 4)
    quick = compiled(chosen)

    for length in range(12):
        numbers = list(range(11, 11 - length, -1))
        expected = chosen(run.pk, numbers, valid=valid)
        found = quick(run.pk, numbers, valid=valid)
        assert [model_to_dict(it) for it in found] == [model_to_dict(it) for it in expected]


def test_a_prepared_querys_argument_stays_text(run):
    named = prepared(lambda name: Run.objects.filter(name=name).values_list("pk", "created_at"))

    assert named("Quick") == [(run.pk, run.created_at)]
    assert named("' OR ''='") == named("%s") == []


def test_created_rows_get_their_own_ids_and_read_back_as_saved_ones_do(run):
    add_candidates(run, [1.0])
    fields = {"candidate": run.candidates.get(), "valid": True, "output": "a\x00\ud800中"}
    fields["metrics"] = {"nan": math.nan, "huge": 2**70, "中": ["\x00"]}
    saved = Evaluation.objects.get(pk=Evaluation.objects.create(**fields).pk)
    many = [Evaluation(score=number, **fields) for number in range(200)]

    bulk.create(many)

    found = Evaluation.objects.in_bulk([it.pk for it in many])
    assert [found[it.pk].score for it in many] == list(range(200))
    assert model_to_dict(found[many[0].pk], exclude=["id", "score"]) == model_to_dict(
        saved, exclude=["id", "score"]
    )


def test_rows_of_plain_values_are_created_as_saved_ones_are(run):
    fields = {"run": run, "origin": "null", "error": '{"a": "\\u0000"} %s', "memo": "text", "parents": [3]}
    fields |= {"created_at": run.created_at, "island": 2.0}
    saved = Candidate.objects.create(number=0, score=0.1 + 0.2, **fields)

    bulk.create([made := Candidate(number=1, score=0.1 + 0.2, **fields)])

    one, other = (
        model_to_dict(Candidate.objects.get(pk=it.pk), exclude=["id", "number"]) for it in (saved, made)
    )
    assert one == other


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite keeps plans by itself")
def test_postgresql_keeps_the_plans_of_planned_queries_only(run):
    kept = planned(lambda pk: Run.objects.filter(pk=pk).values_list("backend_status", "name"))
    not_kept = prepared(lambda pk: Run.objects.filter(pk=pk).values_list("error_type", "name"))

    for _ in range(10):
        assert kept(run.pk) == not_kept(run.pk) == [("", "Quick")]

    with connection.cursor() as cursor:
        cursor.execute("SELECT statement FROM pg_prepared_statements WHERE generic_plans > 0")
        statements = " ".join(text for (text,) in cursor.fetchall())
    assert 'AS "backend_status"' in statements
    assert 'AS "error_type"' not in statements
