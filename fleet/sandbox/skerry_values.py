"""Turn whatever an evaluator returned into bounded JSON. Runs on both sides of the sandbox."""

import itertools
import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any

VERDICT_KEYS = ("combined_score", "validity", "error_info", "feedback", "score", "info")
CUT = "[cut]"
_MAX_DEPTH = 20
_ITEM_COST = 8
_VALUE_BUDGET = 32_000
_TOTAL_BUDGET = 256_000


def plain_result(result: Any, clean: Callable[[str], str] = str) -> Any:
    """Each key has its own allowance, so that one huge metric cannot crowd out the rest."""
    if not isinstance(result, Mapping):
        return _Converter(clean).convert(result)
    plain, spent = {}, 0
    for key, value in result.items():
        if spent < _TOTAL_BUDGET or key in VERDICT_KEYS:
            converter = _Converter(clean)
            name = converter.name(key)
            plain[name] = converter.convert(value)
            spent += _VALUE_BUDGET - converter.left
        else:
            plain[CUT] = None
    return plain


class _Converter:
    def __init__(self, clean: Callable[[str], str]) -> None:
        self.clean = clean
        self.left = _VALUE_BUDGET

    def name(self, key: Any) -> str:
        return self.text(str(key)[:200])

    def text(self, text: str) -> str:
        text = self.clean(text)
        if len(text) > max(self.left, 200):
            text = text[: max(self.left, 200)] + CUT
        self.left -= len(text)
        return text

    def convert(self, value: Any, depth: int = 0) -> Any:
        self.left -= _ITEM_COST
        try:
            return self._convert(value, depth + 1) if depth < _MAX_DEPTH else CUT
        except Exception:
            return f"<{type(value).__name__}>"

    def _convert(self, value: Any, depth: int) -> Any:
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, (float, int, numbers.Real)) or type(value).__name__ == "Decimal":
            if isinstance(value, numbers.Integral) and abs(int(value)) < 2**63:
                return int(value)
            return float(value) if math.isfinite(value) else None
        if isinstance(value, Mapping):
            pairs = itertools.takewhile(lambda _: self.left > 0, value.items())
            mapping = {self.name(key): self.convert(item, depth) for key, item in pairs}
            return mapping if len(mapping) == len(value) or self.left > 0 else {**mapping, CUT: None}
        if isinstance(value, (list, tuple)) or (hasattr(value, "tolist") and getattr(value, "ndim", 0) > 0):
            kept = [self.convert(item, depth) for item in itertools.takewhile(lambda _: self.left > 0, value)]
            return kept if len(kept) == len(value) else [*kept, CUT]
        if hasattr(value, "tolist"):
            return self.convert(value.tolist(), depth)
        return self.text(repr(value))
