"""Scores one candidate. Replace the can with your own problem."""

import math
import sys
from pathlib import Path

# Lets modules in this folder be imported wherever the evaluator runs.
sys.path.insert(0, str(Path(__file__).parent))
from skerry_candidate import CandidateError, call_candidate

VOLUME = 330


def evaluate(path):
    """Return `combined_score` (higher is better), `validity`, `error_info` and any metrics you like."""
    try:
        # The candidate runs in a process of its own, so it cannot tamper with the scoring.
        radius = call_candidate(path, "solve", VOLUME)
    except CandidateError as error:
        return invalid(str(error))

    # Check the answer before scoring it: a search finds every loophole. NaN fails this comparison too.
    if type(radius) not in (int, float) or not 0.1 <= radius <= 100:
        return invalid("solve() must return one number from 0.1 to 100.")

    height = VOLUME / (math.pi * radius**2)
    metal = 2 * math.pi * radius * (radius + height)
    return {"combined_score": VOLUME / metal, "validity": 1.0, "error_info": "", "height_cm": height}


def invalid(reason):
    """The model reads `reason`, so say what to do differently."""
    return {"combined_score": 0.0, "validity": 0.0, "error_info": reason}
