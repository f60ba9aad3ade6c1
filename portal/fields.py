"""Model fields for content that Skerry does not control."""

from typing import Any

from django.db import models

from portal.text import storable


class ForeignTextField(models.TextField[str, str]):
    def get_prep_value(self, value: Any) -> Any:
        return storable(super().get_prep_value(value))


class ForeignJSONField(models.JSONField):
    def get_prep_value(self, value: Any) -> Any:
        return storable(super().get_prep_value(value))
