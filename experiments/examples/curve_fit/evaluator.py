"""Score a sum of fading waves by how closely it follows readings.csv.

The candidate returns the waves and the evaluator draws the curve, so repeating the readings gains nothing.
"""

import csv
import math
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))
from skerry_candidate import CandidateError, call_candidate

with Path(__file__).with_name("readings.csv").open(encoding="utf-8-sig", newline="") as file:
    READINGS = [(float(row["seconds"]), float(row["millimetres"])) for row in csv.DictReader(file)]


def evaluate(path):
    try:
        modes = call_candidate(path, "find_modes", READINGS)
        check_modes(modes)
    except (CandidateError, ValueError) as error:
        return invalid(str(error))
    errors = [abs(position(modes, seconds) - measured) for seconds, measured in READINGS]
    rmse = math.hypot(*errors) / math.sqrt(len(errors))
    return {
        "combined_score": 1 / (1 + rmse),
        "validity": 1.0,
        "error_info": "",
        "rmse": rmse,
        "worst_error": max(errors),
    }


def check_modes(modes):
    if not isinstance(modes, list | tuple) or not 1 <= len(modes) <= 3:
        raise ValueError("find_modes() must return a list of one to three modes.")
    for index, mode in enumerate(modes):
        if not isinstance(mode, list | tuple) or len(mode) != 4:
            raise ValueError(f"Mode {index} must be (amplitude, decay, frequency, phase).")
        if not all(type(value) in (int, float) and abs(value) <= 1000 for value in mode):
            raise ValueError(f"Mode {index} must hold numbers from -1000 to 1000.")
        if mode[1] < 0:
            raise ValueError(f"The decay of mode {index} must not be negative.")


def position(modes, seconds):
    return sum(
        amplitude * math.exp(-decay * seconds) * math.cos(frequency * seconds + phase)
        for amplitude, decay, frequency, phase in modes
    )


def invalid(reason):
    return {"combined_score": 0.0, "validity": 0.0, "error_info": reason}
