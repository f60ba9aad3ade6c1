"""One measured figure, with its peer's and its target."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Figure:
    """`target` bounds the value. `target_ratio` is how many times better than the peer it should be."""

    label: str
    value: float
    unit: str
    better: Literal["more", "less"] = "less"
    target: float | None = None
    peer: str = ""
    peer_value: float | None = None
    target_ratio: float | None = None
    is_charted: bool = False

    @property
    def ratio(self) -> float | None:
        """Above 1 where Skerry is better."""
        if self.peer_value is None:
            return None
        return self.value / self.peer_value if self.better == "more" else self.peer_value / self.value

    @property
    def missed(self) -> bool:
        if self.target_ratio is not None and self.ratio is not None and self.ratio < self.target_ratio:
            return True
        if self.target is None:
            return False
        return self.value < self.target if self.better == "more" else self.value > self.target
