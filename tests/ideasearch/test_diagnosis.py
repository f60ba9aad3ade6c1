"""Each way in which a job goes wrong, as a cause and a remedy."""

import json
import re
import shutil
import zipfile
from datetime import timedelta
from io import BytesIO

import pytest
from django.utils import timezone

from ideasearch import selectors
from ideasearch.database import export
from ideasearch.magnus.job_runner import FAILED
from ideasearch.models import StationJob
from runs.registries import backend_of
from tests.ideasearch.conftest import MODEL_KEY, look, packed


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("no-seeds", "had no seeds"),
        ("missing-evaluator", "blueprint was not found"),
        ("keys-expired", "keys had expired"),
        ("bad-llm-key", "3 of 3 model calls failed. The last error: .*401"),
        ("unknown-alias", "3 of 3 model calls failed"),
        ("evaluator-crashes", "3 of 3 evaluations failed. The evaluator crashed. .*a0cde12b84f8b4fe"),
    ],
)
def test_each_recorded_failure_fails_the_run_with_its_cause(launched, station, recorded, case, words):
    run, job = launched
    told = recorded(f"job-{case}")["body"]
    vars(job).update({key: told[key] for key in ("status", "result", "action")})
    job.log = recorded(f"logs-{case}")["body"]["logs"]
    station.add_job("[Blueprint] Crash", id="a0cde12b84f8b4fe", log="ZeroDivisionError\n")

    assert look(run).state == "failed"
    assert re.search(words, run.error)
    found = selectors.station_job(run)["diagnosis"]
    assert found["diary_tail"]
    assert ("Traceback" in found["traceback"]) == ("Traceback" in job.log)
    assert found["evaluator_log"] == ("ZeroDivisionError\n" if case == "evaluator-crashes" else "")


def test_a_result_that_is_not_json_is_named(launched):
    run, job = launched
    job.log = "Traceback (most recent call last):\n  x\njson.decoder.JSONDecodeError: Expecting value\n"
    job.status = "Failed"

    assert "not a JSON object" in look(run).error


def test_an_empty_result_points_to_the_image(launched):
    run, job = launched
    job.status = "Success"

    assert "magnus image refresh" in look(run).error


def test_a_long_silence_names_the_evaluator_job_until_the_search_moves(launched, station):
    run, job = launched
    job.status, job.log = "Running", "one\ntwo\n"
    hung = station.add_job("[Blueprint] Pi evaluator", status="Running")
    assert not backend_of(run).notices(look(run))
    then = timezone.now() - timedelta(hours=1)
    StationJob.objects.update(running_at=then, progress_at=then)

    assert hung.id in backend_of(run).notices(look(run))[0]
    job.log += "three\n"
    assert not backend_of(run).notices(look(run))


def test_a_key_that_a_provider_quotes_is_in_no_log_or_download(launched, succeed, pi, tmp_path):
    run, job = launched
    folder = shutil.copytree(pi / "database", tmp_path / "database", copy_function=shutil.copyfile)
    line = f"Incorrect API key {MODEL_KEY}, or sk-proj-****1234abcd\n"
    (folder / "log/diary.txt").write_text(line)
    succeed(job, archive=packed(folder), log=line)

    look(run)

    diary = zipfile.ZipFile(BytesIO(export.download(run).getvalue())).read("database/log/diary.txt")
    assert selectors.station_job(run)["log_tail"] == diary.decode() == "Incorrect API key [key], or [key]\n"


def test_a_success_that_kept_only_its_seeds_is_a_failure(launched, succeed, pi, tmp_path):
    run, job = launched
    shutil.copytree(pi / "database/ideas/initial_ideas", tmp_path / "ideas/initial_ideas")
    succeed(job, archive=packed(tmp_path), log="")

    assert "nothing but its seeds" in look(run).error


@pytest.mark.parametrize(("info", "state"), [(f"{FAILED}KeyError", "failed"), ("Wrong answer", "completed")])
def test_a_success_in_which_the_scoring_function_always_failed_is_a_failure(
    launched, succeed, tmp_path, info, state
):
    run, job = launched
    (backup := tmp_path / "ideas/backup").mkdir(parents=True)
    (backup / "a.idea").write_text("3")
    entry = {"score": 0, "info": info, "source": "由 stub(T=1.00) 阅读 b.idea(1.00) 后生成"}
    (backup / "score_sheet_backup.json").write_text(json.dumps({"a.idea": entry}))
    succeed(job, archive=packed(tmp_path), log="")

    assert (look(run).state, "KeyError" in run.error) == (state, state == "failed")
