"""Model fields for content that Skerry does not control."""

from typing import Any, TypeVar

from django.db import models

from portal.text import storable

_Set = TypeVar("_Set", contravariant=True)
_Get = TypeVar("_Get", covariant=True)


class ForeignTextField(models.TextField[_Set, _Get]):
    def get_prep_value(self, value: Any) -> Any:
        return storable(super().get_prep_value(value))


class ForeignJSONField(models.JSONField):
    def get_prep_value(self, value: Any) -> Any:
        return storable(super().get_prep_value(value))
