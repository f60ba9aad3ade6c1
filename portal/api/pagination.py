from typing import Any

from rest_framework import pagination


class Pagination(pagination.LimitOffsetPagination):
    default_limit = 100
    max_limit = 1000

    def __init__(self, known_count: int | None = None) -> None:
        self.known_count = known_count

    def get_count(self, queryset: Any) -> int:
        return super().get_count(queryset) if self.known_count is None else self.known_count
