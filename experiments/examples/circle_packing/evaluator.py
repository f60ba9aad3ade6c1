"""Score 26 circles in the unit square by the sum of their radii.

The check uses exact fractions and no tolerance, so a score cannot come from overlaps too small to notice.
"""

import itertools
import sys
from fractions import Fraction
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))
from skerry_candidate import CandidateError, call_candidate

COUNT = 26


def evaluate(path):
    try:
        circles = read_circles(call_candidate(path, "pack_circles"))
        check_packing(circles)
    except (CandidateError, ValueError) as error:
        return invalid(str(error))
    radii = [radius for _, _, radius in circles]
    return {
        "combined_score": float(sum(radii)),
        "validity": 1.0,
        "error_info": "",
        "smallest_radius": float(min(radii)),
        "largest_radius": float(max(radii)),
    }


def read_circles(answer):
    if not isinstance(answer, list | tuple) or len(answer) != COUNT:
        raise ValueError(f"pack_circles() must return a list of {COUNT} circles.")
    for index, circle in enumerate(answer):
        if not isinstance(circle, list | tuple) or len(circle) != 3:
            raise ValueError(f"Circle {index} must be (x, y, radius).")
        if not all(type(value) in (int, float) and 0 < value < 1 for value in circle):
            raise ValueError(f"The x, y and radius of circle {index} must be numbers between 0 and 1.")
    return [[Fraction(value) for value in circle] for circle in answer]


def check_packing(circles):
    for index, (x, y, radius) in enumerate(circles):
        if radius > min(x, y, 1 - x, 1 - y):
            raise ValueError(f"Circle {index} crosses the edge of the square.")
    for (i, (x1, y1, r1)), (j, (x2, y2, r2)) in itertools.combinations(enumerate(circles), 2):
        if (x1 - x2) ** 2 + (y1 - y2) ** 2 < (r1 + r2) ** 2:
            raise ValueError(f"Circles {i} and {j} overlap.")


def invalid(reason):
    return {"combined_score": 0.0, "validity": 0.0, "error_info": reason}
