from datetime import date, datetime, time
from typing import Any

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db.models import Q
from django.utils import timezone


def _day(help_text: str) -> forms.DateField:
    bounds = [MinValueValidator(date(1970, 1, 1)), MaxValueValidator(date(2999, 12, 31))]
    return forms.DateField(required=False, validators=bounds, help_text=help_text)


class PeriodForm(forms.Form):
    since = _day("YYYY-MM-DD, in the portal's time zone.")
    until = _day("YYYY-MM-DD. That day is included.")


def within_period(field: str, query: dict[str, Any]) -> Q:
    ends = (("gte", query["since"], time.min), ("lte", query["until"], time.max))
    zone = timezone.get_current_timezone()
    return Q(*((f"{field}__{side}", datetime.combine(day, at, zone)) for side, day, at in ends if day))
