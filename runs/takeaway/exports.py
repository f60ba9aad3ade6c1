"""Runs and candidates as tables."""

from collections.abc import Iterator
from typing import Any

from django import forms
from django.db.models import QuerySet
from django.http import StreamingHttpResponse

from portal import tables
from portal.bulk import slices
from portal.models import User
from runs.finding.candidates import CandidateQuery, Matches
from runs.finding.listing import RunQuery, matching_runs
from runs.models import Annotation, Candidate, Evaluation, Run, Source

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
    candidates = matches.run.candidates
    fields = ("pk", *_CANDIDATE, *(f"call__{name}" for name in _CALL))
    names = ("id", *_CANDIDATE, *_CALL)
    for part in (part for numbers in matches.numbers() for part in slices(numbers, 50 if with_code else 900)):
        found = candidates.filter(number__in=part).values_list(*fields)
        rows = {values[1]: dict(zip(names, values, strict=True)) for values in found}
        ids = [row["id"] for row in rows.values()]
        originals = {row["repeat_of"] for row in rows.values()} - {None, *rows}
        evaluated = dict(candidates.filter(number__in=originals).values_list("number", "pk"))
        evaluated |= {number: row["id"] for number, row in rows.items()}
        metrics = _metrics(list(evaluated.values()))
        notes, blank = Annotation.objects.in_bulk(ids), Annotation()
        files = dict(Source.objects.filter(pk__in=ids).values_list("pk", "files")) if with_code else {}
        for row in (rows[number] for number in part if number in rows):
            note = notes.get(row["id"], blank)
            row.update(valid=row["score"] is not None, starred=note.starred, tags=note.tags, note=note.note)
            row["metrics"] = metrics.get(row["id"]) or metrics.get(evaluated.get(row["repeat_of"], 0), {})
            if with_code:
                row["files"] = files.get(row["id"], {})
            yield row


def _metrics(ids: Any) -> dict[int, dict[str, Any]]:
    """By candidate, those of the evaluation that the search went by."""
    rows = Evaluation.objects.filter(candidate__in=ids, purpose="search").order_by()
    return {pk: found for _, pk, found in sorted(rows.values_list("pk", "candidate", "metrics"))}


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
