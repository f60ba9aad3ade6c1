"""A run's candidates, filtered and sorted. Pages, the API and exports all ask here."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, islice
from typing import Any

from django import forms
from django.db.models import BinaryField, F, Q, QuerySet, Value
from django.db.models.functions import Substr

from portal.bulk import slices
from portal.errors import InvalidArgumentError
from portal.text import storable
from runs.finding import index, words
from runs.finding.notes import TagField, saying, tagged
from runs.models import SET_ASIDE, UNSCORED, Candidate, Run
from runs.selectors import ORDERINGS

FEW = 4000
"""Up to so many matches are fetched and sorted here. Among more, a page's worth is soon met in an index."""
MOST_WORDS = 20
HIGHEST = sys.float_info.max
_AS_BYTES = bytes.maketrans(b"01", b"\0\1")


def whole_number(help_text: str = "") -> forms.IntegerField:
    return forms.IntegerField(required=False, min_value=0, max_value=2**31 - 1, help_text=help_text)


class CandidateQuery(forms.Form):
    q = forms.CharField(
        required=False,
        max_length=200,
        help_text="Words, or their starts, that are all in its text and error, or all in its note and tags.",
    )
    valid = forms.NullBooleanField(required=False)
    min_score = forms.FloatField(required=False, help_text="Flagged candidates are in no range of scores.")
    max_score = forms.FloatField(required=False)
    island = whole_number()
    generation = whole_number()
    origin = forms.CharField(required=False, strip=False, help_text='"seed", or what proposed it.')
    edit = forms.CharField(required=False, help_text="diff, rewrite, crossover or repair.")
    records = forms.BooleanField(required=False, help_text="Only those that beat all before them.")
    flagged = forms.BooleanField(required=False, help_text="Only those that are set aside.")
    starred = forms.BooleanField(required=False)
    tag = TagField()
    ordering = forms.ChoiceField(
        required=False,
        choices=[(name, name) for name in ORDERINGS],
        help_text="number (the default), -number, -score or score. Invalid candidates count as the lowest.",
    )

    def clean_q(self) -> str:
        text: str = storable(self.cleaned_data["q"])
        if text and not 0 < len(words.words_in(text)) <= MOST_WORDS:
            raise forms.ValidationError(f"Give 1 to {MOST_WORDS} words or numbers. Signs are not searched.")
        return text


class PlaceQuery(forms.Form):
    after = whole_number("Begin after the candidate with this number. As quick at any depth, unlike offset.")
    before = whole_number("End before the candidate with this number.")
    offset = whole_number()


@dataclass(frozen=True)
class Window:
    rows: list[Candidate]
    has_previous: bool
    has_next: bool


class Matches:
    def __init__(self, run: Run, query: dict[str, Any]) -> None:
        self.run, self._query = run, query
        self._ordering: str = query["ordering"] or "number"
        self._bounds = _bounds(query)
        self._members = _members(run, query)
        if self._bounds:
            within = run.candidates.filter(standing__range=self._bounds).order_by(*ORDERINGS["-score"])
            if len(some := within.values_list("number", flat=True)[: FEW + 1]) <= FEW:
                self._members, self._bounds = self._members & _set_of(run, some), None

    @cached_property
    def count(self) -> int | None:
        """None where only reading thousands of rows would tell."""
        run, query = self.run, self._query
        if not self._bounds:
            return self._members.bit_count()
        if self._few is not None:
            return len(self._few)
        if self._members == index.everyone(run) and query["min_score"] is query["max_score"] is None:
            return run.valid_count if query["valid"] else run.candidate_count - run.valid_count
        return None

    def window(self, size: int, *, after: int | None, before: int | None, offset: int | None) -> Window:
        backwards = before is not None
        numbers = self._take(size + 1, before if backwards else after, offset or 0, backwards)
        more, numbers = len(numbers) > size, numbers[:size]
        rows: dict[int, Candidate] = {}
        for part in slices(numbers):
            found = self.run.candidates.filter(number__in=part).select_related("annotation")
            rows |= {candidate.number: candidate for candidate in found}
        listed = [rows[number] for number in numbers if number in rows]
        if backwards:
            return Window(listed[::-1], more, bool(listed))
        return Window(listed, bool(listed) and (after is not None or bool(offset)), more)

    def numbers(self) -> Iterator[list[int]]:
        """All of them, in parts. No cursor stays open in between, however slowly they are used."""
        last = None
        while part := self._take(20_000, last):
            yield part
            last = part[-1]

    def _take(self, size: int, after: int | None, offset: int = 0, backwards: bool = False) -> list[int]:
        by_score = self._ordering.endswith("score")
        rising = (self._ordering in ("number", "-score")) != backwards  # of numbers, where scores tie
        if not (by_score or self._bounds):
            return list(islice(self._in_number_order(after, rising), offset, offset + size))
        mark = None if after is None else (self._standing_of(after) if by_score else 0, after)
        if self._few is not None:
            keys = sorted(((-s if by_score else 0, n) for s, n in self._few), reverse=not rising)
            if mark:
                keys = [key for key in keys if (key > (-mark[0], mark[1])) == rising and key[1] != after]
            return [number for _, number in keys[offset : offset + size]]
        order = ("-score" if rising else "score") if by_score else ("number" if rising else "-number")
        rows = self._rows(by_score).order_by(*ORDERINGS[order]).values_list("number", flat=True)
        if not mark:
            if offset and self.count is not None and (left := max(0, self.count - offset)) < offset:
                return list(rows.reverse()[max(0, left - size) : left])[::-1]  # from the nearer end
            return list(rows[offset : offset + size])
        later = Q(number__gt=after) if rising else Q(number__lt=after)
        if not by_score:
            return list(rows.filter(later)[offset : offset + size])
        # Two queries, since with an OR the database would begin at the first of the ties.
        taken = list(rows.filter(later, standing=mark[0])[: offset + size])
        beyond = Q(standing__lt=mark[0]) if rising else Q(standing__gt=mark[0])
        return [*taken, *rows.filter(beyond)[: offset + size - len(taken)]][offset:]

    def _in_number_order(self, after: int | None, rising: bool) -> Iterator[int]:
        flags = self._flags
        if rising:
            start = 0 if after is None else after + 1
            return compress(range(start, len(flags)), flags[start:])
        flags = flags[:after]
        return compress(reversed(range(len(flags))), flags[::-1])

    def _standing_of(self, number: int) -> float:
        for standing in self.run.candidates.filter(number=number).values_list("standing", flat=True):
            return float(standing)
        raise InvalidArgumentError(f"Run {self.run.pk} has no candidate {number}.")

    @cached_property
    def _flags(self) -> bytes:
        """A byte for each number: 1 for a member."""
        return f"{self._members:b}".encode()[::-1].translate(_AS_BYTES)

    @cached_property
    def _few(self) -> list[tuple[float, int]] | None:
        if self._members.bit_count() > FEW:
            return None
        low, high = self._bounds or (UNSCORED, HIGHEST)
        rows = self.run.candidates.values_list("standing", "number")
        found = (
            row for part in slices(self._in_number_order(None, True)) for row in rows.filter(number__in=part)
        )
        return [(standing, number) for standing, number in found if low <= standing <= high]

    def _rows(self, by_score: bool) -> QuerySet[Candidate]:
        """Conditions on computed values keep the database on the index that gives the order.

        None is an equality or a range, which PostgreSQL would expect so few rows to meet that it sorted them.
        """
        rows = self.run.candidates.alias(place=F("number") + 1)
        if self._bounds and by_score:
            rows = rows.filter(standing__range=self._bounds)
        elif self._bounds:
            rows = rows.alias(worth=F("standing") + 0.0, debt=0.0 - F("standing"))
            rows = rows.filter(worth__gte=self._bounds[0], debt__gte=-self._bounds[1])
        if self._members == index.everyone(self.run):
            return rows.filter(place__lte=self.run.candidate_count)
        flag = Substr(Value(self._flags), F("place"), 1, output_field=BinaryField())
        return rows.alias(is_member=flag).filter(is_member__gt=b"\0")


def _bounds(query: dict[str, Any]) -> tuple[float, float] | None:
    """The standings that the query allows."""
    low, high = query["min_score"], query["max_score"]
    if low is not None or high is not None:
        least = SET_ASIDE * 0.99
        high = UNSCORED if query["valid"] is False else HIGHEST if high is None else high
        return (least if low is None else max(low, least), high)
    if query["valid"] is None:
        return None
    return (SET_ASIDE, HIGHEST) if query["valid"] else (UNSCORED, UNSCORED)


def _members(run: Run, query: dict[str, Any]) -> int:
    """The candidates that meet every condition but those on the score."""

    def annotated(condition: Q) -> int:
        return _set_of(run, run.annotations.filter(condition).values_list("candidate__number", flat=True))

    members = index.everyone(run)
    if facts := [words.fact(name, query[name]) for name in index.FIELDS if query[name] not in (None, "")]:
        members &= index.holding(run, facts)
    if query["q"]:
        members &= index.holding(run, words.words_in(query["q"])) | annotated(saying(query["q"]))
    if query["starred"]:
        members &= annotated(Q(starred=True))
    if query["tag"]:
        members &= annotated(tagged(query["tag"]))
    for name, condition in (("records", Q(is_record=True)), ("flagged", Q(flag__gt=""))):
        if query[name]:
            members &= _set_of(run, run.candidates.filter(condition).values_list("number", flat=True))
    return members


def _set_of(run: Run, numbers: Iterable[int]) -> int:
    bits = bytearray(run.candidate_count // 8 + 1)
    for number in numbers:
        if number < run.candidate_count:  # a live run may have grown since it was read
            bits[number // 8] |= 1 << number % 8
    return int.from_bytes(bits, "little")
