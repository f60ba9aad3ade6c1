import math
from datetime import timedelta

import pytest
from django.utils import timezone

from runs.models import RunState
from runs.recorder import recording
from tests.factories import add_candidates


def test_counters_and_records_follow_the_valid_scores_however_negative(run):
    add_candidates(run, [None, -5.0, -7.0])
    add_candidates(run, [math.nan, math.inf, -5.0, -0.1 - 0.2])

    assert (run.candidate_count, run.valid_count, run.best_number) == (7, 4, 6)
    assert run.best_score == -0.1 - 0.2
    assert [c.number for c in run.candidates.filter(is_record=True).order_by("number")] == [1, 6]


def test_tokens_that_were_never_reported_stay_unknown(run):
    add_candidates(run, [1.0, 2.0])

    assert (run.call_count, run.prompt_tokens, run.completion_tokens) == (2, 6, None)


def test_text_that_no_database_holds_is_stored_with_a_replacement_character(run):
    add_candidates(run, [1.0], text="a\x00\ud800中")

    candidate = run.candidates.get()
    assert candidate.source.files == {"init.py": "a\ufffd\ufffd中 = 0\n"}
    assert candidate.evaluations.get().metrics == {"a\ufffd\ufffd中": "a\ufffd\ufffd中"}


def test_time_left_counts_only_the_current_stretch_of_work(run):
    add_candidates(run, [1.0] * 50)
    with recording(run.pk) as recorder:
        recorder.set_state(RunState.RUNNING, "Resumed.")
        recorder.run.planned, recorder.run.paced_at = 100, timezone.now() - timedelta(hours=1)
    add_candidates(run, [1.0] * 10)

    assert run.seconds_left == pytest.approx(4 * 3600, rel=0.05)
