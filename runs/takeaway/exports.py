"""Runs and candidates as tables."""

from collections.abc import Iterator
from typing import Any

from django import forms
from django.db.models import F, QuerySet
from django.db.models.lookups import In
from django.http import StreamingHttpResponse

from portal import tables
from portal.bulk import slices
from portal.models import User
from portal.prepared import prepared
from runs.finding.candidates import CandidateQuery, Matches
from runs.finding.listing import RunQuery, matching_runs
from runs.models import Annotation, Candidate, Evaluation, Purpose, Run, Source

MOST_METRIC_COLUMNS = 100
_RUN = (
    *("id", "name", "backend", "state", "error", "valid_count", "best_score", "best_number", "call_count"),
    *("prompt_tokens", "completion_tokens", "cost", "unpriced_calls", "created_at", "ended_at", "archived"),
)
_CANDIDATE = (
    *("number", "score", "error", "flag", "origin", "edit", "parents", "island", "generation"),
    *("repeat_of", "is_record", "created_at"),
)
_CALL = ("model", "prompt_tokens", "completion_tokens", "cost")
_NOTES = ("starred", "tags", "note")


class RunExportQuery(tables.FormatForm, RunQuery):
    pass


class CandidateExportQuery(tables.FormatForm, CandidateQuery):
    code = forms.BooleanField(required=False, help_text="Include each candidate's files.")


def export_runs(user: User, query: dict[str, Any]) -> StreamingHttpResponse:
    def rows(ids: list[int]) -> Iterator[tables.Row]:
        for part in slices(ids):
            found = Run.objects.select_related("team", "created_by").in_bulk(part)
            for run in (found[pk] for pk in part if pk in found):
                yield {name: getattr(run, name) for name in (*_RUN, *_NOTES)} | {
                    "candidates": run.candidate_count,
                    "team": run.team.name,
                    "created_by": run.created_by and run.created_by.username,
                }

    ids = list(matching_runs(user, query).values_list("pk", flat=True))
    columns = (*_RUN[:5], "candidates", *_RUN[5:], "team", "created_by", *_NOTES)
    return tables.download("runs", query["to"], columns, rows(ids))


def export_candidates(run: Run, query: dict[str, Any]) -> StreamingHttpResponse:
    rows = _candidates(Matches(run, query), query["code"])
    columns = [*_CANDIDATE[:2], "valid", *_CANDIDATE[2:], *_CALL, *_NOTES]
    if query["to"] != "jsonl":
        names = _metric_names(run)
        columns += [*(f"metrics.{name}" for name in names), "other_metrics", *(["files"] * query["code"])]
        rows = (_flat(row, names) for row in rows)
    return tables.download(f"run{run.pk}_candidates", query["to"], columns, rows)


def _candidates(matches: Matches, with_code: bool) -> Iterator[dict[str, Any]]:
    run, names = matches.run, ("id", *_CANDIDATE, *_CALL)
    for part in (part for numbers in matches.numbers() for part in slices(numbers, 64 if with_code else 512)):
        rows = {values[1]: dict(zip(names, values, strict=True)) for values in _facts(run.pk, part)}
        ids = [row["id"] for row in rows.values()]
        originals = {row["repeat_of"] for row in rows.values()} - {None, *rows}
        evaluated = dict(run.candidates.filter(number__in=originals).values_list("number", "pk"))
        evaluated |= {number: row["id"] for number, row in rows.items()}
        metrics = _metrics(list(evaluated.values()))
        notes = {note.pk: note for note in _annotations(ids)}
        files = dict(_files(ids)) if with_code else {}
        for row in (rows[number] for number in part if number in rows):
            row.update(valid=row["score"] is not None, starred=False, tags=[], note="")
            if note := notes.get(row["id"]):
                row.update(starred=note.starred, tags=note.tags, note=note.note)
            row["metrics"] = metrics.get(row["id"]) or metrics.get(evaluated.get(row["repeat_of"], 0), {})
            if with_code:
                row["files"] = files.get(row["id"], {})
            yield row


@prepared
def _facts(run_id: int, numbers: list[int]) -> QuerySet[Candidate, Any]:
    rows = Candidate.objects.filter(run=run_id, number__in=numbers)
    return rows.values_list("pk", *_CANDIDATE, *(f"call__{name}" for name in _CALL))


@prepared
def _annotations(ids: list[int]) -> QuerySet[Annotation]:
    return Annotation.objects.filter(In(F("pk"), ids))


@prepared
def _files(ids: list[int]) -> QuerySet[Source, tuple[int, dict[str, str]]]:
    return Source.objects.filter(In(F("pk"), ids)).values_list("pk", "files")


@prepared
def _evaluations(ids: list[int]) -> QuerySet[Evaluation, tuple[int, int, Any]]:
    rows = Evaluation.objects.filter(In(F("candidate"), ids), purpose=Purpose.SEARCH).order_by()
    return rows.values_list("pk", "candidate", "metrics")


def _metrics(ids: list[int]) -> dict[int, dict[str, Any]]:
    """By candidate, those of the evaluation that the search went by."""
    return {pk: found for _, pk, found in sorted(_evaluations(ids))}


def _metric_names(run: Run) -> list[str]:
    """The header is sent first, so it goes by the best and the latest. No metric is lost by that."""

    def first(rows: QuerySet[Candidate]) -> list[int]:
        return list(rows.values_list("pk", flat=True)[:50])

    ids = first(run.candidates.order_by("-standing", "number")) + first(run.candidates.order_by("-number"))
    return sorted({name for metrics in _metrics(ids).values() for name in metrics})[:MOST_METRIC_COLUMNS]


def _flat(row: dict[str, Any], names: list[str]) -> dict[str, Any]:
    others = row["other_metrics"] = dict(row["metrics"])
    for name in names:
        row[f"metrics.{name}"] = others.pop(name, None)
    if len(row.get("files", ())) == 1:
        [row["files"]] = row["files"].values()
    return row
