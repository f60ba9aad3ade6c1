"""The records that a chart draws. A run can have more of them than a screen has pixels."""

from typing import Any, Generic, TypeVar

from pydantic import BaseModel, Field

MOST = 2000

T = TypeVar("T", bound=tuple[Any, ...])


class Records(BaseModel, Generic[T]):
    """All of them up to MOST. Past that, the first, and the last of each `stride` candidates."""

    kept: list[T] = Field(default_factory=list)
    """Each begins with its candidate's number."""
    stride: int = 1

    @property
    def merged(self) -> bool:
        return self.stride > 1

    def add(self, record: T) -> None:
        kept = self.kept
        if len(kept) > 1 and kept[-1][0] // self.stride == record[0] // self.stride:
            kept.pop()
        kept.append(record)
        self.thin()

    def thin(self) -> None:
        while len(self.kept) > MOST:
            stride = self.stride = self.stride * 2
            self.kept[1:] = {each[0] // stride: each for each in self.kept[1:]}.values()
