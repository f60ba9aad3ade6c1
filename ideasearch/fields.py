import zlib
from typing import Any

from django.db import models


class DeflatedField(models.BinaryField):
    """Kept compressed, since bytes on their way to PostgreSQL take ten times their size in memory."""

    def get_prep_value(self, value: Any) -> bytes:
        return zlib.compress(value, 1)

    def from_db_value(self, value: bytes, *_: Any) -> bytes:
        return zlib.decompress(value)
