"""Rugged and deceptive: the items of a kit are poor alone, so a greedy search fills up without them."""

import itertools
from pathlib import Path
from random import Random

ITEMS = range(48)
LIMIT = 100
PENALTY = 4
KIT_BONUS = 60

rng = Random(0)
WEIGHTS = [rng.randint(3, 9) for _ in ITEMS]
KIT_ITEMS = rng.sample(ITEMS, 24)
KITS = [set(KIT_ITEMS[start : start + 3]) for start in range(0, len(KIT_ITEMS), 3)]
VALUES = [rng.uniform(-2, 2) if item in KIT_ITEMS else WEIGHTS[item] * rng.uniform(1, 2.5) for item in ITEMS]
PAIRS = {pair: rng.uniform(-8, 8) for pair in rng.sample(list(itertools.combinations(ITEMS, 2)), 150)}


def evaluate(path: str | Path) -> dict[str, float]:
    program: dict[str, bool] = {}
    exec(Path(path).read_text(), program)
    packed = {item for item in ITEMS if program[f"item_{item:02}"]}
    weight = sum(WEIGHTS[item] for item in packed)
    value = sum(VALUES[item] for item in sorted(packed))
    value += sum(bonus for pair, bonus in PAIRS.items() if packed.issuperset(pair))
    value += KIT_BONUS * sum(kit <= packed for kit in KITS)
    return {
        "combined_score": max(0.0, value - PENALTY * max(0, weight - LIMIT)),
        "weight": weight,
        "kit_items": len(packed.intersection(KIT_ITEMS)),
    }
