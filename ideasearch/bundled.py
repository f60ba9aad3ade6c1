"""The presets, and example searches that with the tuner as their model need no cloud and no key."""

import tomllib
from pathlib import Path
from typing import Any

ROOT = Path(__file__).with_name("examples")
NAMES = sorted(path.parent.name for path in ROOT.glob("*/search.toml"))
PRESETS = {"2x2x3": (2, 2, 3), "3x5x10": (3, 5, 10), "5x10x20": (5, 10, 20)}  # islands, cycles, interactions


def example(name: str) -> dict[str, Any]:
    """Fields of a Recipe."""
    fields = tomllib.loads((ROOT / name / "search.toml").read_text("utf-8"))
    return {**fields, "evaluator": (ROOT / name / "evaluator.py").read_text("utf-8")}
