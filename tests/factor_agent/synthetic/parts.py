"""The vocabulary of a synthetic campaign."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

NAN = float("nan")
RETRIES, GROUPS, MEMORY_EVERY, SEEDS = 1, 2, 2, [0, 1, 2]
LIMITS = {"t_threshold": 3.0, "max_correlation": 0.7, "min_coverage": 0.5, "min_monotonicity": 0.6}
TYPES = ("behavioural_bias", "risk_compensation", "liquidity", "microstructure", "information_diffusion")
FIELDS = ("open", "high", "low", "close", "volume")
OPERATORS = ("WindowedAvg", "WindowedMax", "WindowedMin", "WindowedStddev", "DecayLinear")
WINDOWS = (5, 10, 20, 40, 60, 120, 250)
STATISTICS = (
    "rank_ic",
    "ic",
    "monotonicity",
    "long_short",
    "top_k_return",
    "top_k_excess",
    "top_k_annualised",
)
TOKENS = {
    "input": "input_tokens",
    "output": "output_tokens",
    "cache_hits": "cache_hits",
    "reasoning": "reasoning",
}
REFERENCE, KNOWN = "SIZE (HouseStyles)", "RANGE1 (HouseAlphas, a known factor)"

#: What happens to a slot, and how many cards of it a deck holds.
FATES = {
    "accepted": 2,
    "weak": 7,
    "twin": 2,
    "known_twin": 2,
    "sparse": 1,
    "flat": 1,
    "bumpy": 1,  # evaluated at once
    "fixed": 2,
    "rewritten": 1,  # evaluated after one refusal
    "inconsistent": 1,
    "uncompiled": 1,  # pass the Gate, never scored
    "copy": 2,
    "subtree": 1,
    "duplicate": 1,
    "misnamed": 1,
    "unbuilt": 1,
    "garbled": 2,  # never pass the Gate
}


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def pretty(value: Any, ascii_only: bool = True) -> str:
    return json.dumps(value, indent=2, ensure_ascii=ascii_only) + "\n"


def strict(value: Any) -> Any:
    """`value` with NaN turned into None, as the events file holds it."""
    if isinstance(value, dict):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list):
        return [strict(item) for item in value]
    return None if value != value else value


@dataclass
class Slot:
    """One place of a round, from its plan to its ledger line."""

    number: int
    fate: str
    direction: Json
    progress: str = "planned"
    item: Any = None
    built: Json = field(default_factory=dict)  # fingerprint, stats and graph, while the Gate passes the item
    attempts: list[Json] = field(default_factory=list)
    outcome: Json = field(default_factory=dict)  # status, stage, reasons and metrics
