"""Score a rule for online bin packing by how full it leaves the bins."""

import math
import random
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))
from skerry_candidate import CandidateError, call_candidate

CAPACITY = 60
SIZES = range(12, 37)
ITEMS = random.Random(1).choices(SIZES, k=3000)
CHOICES = [(size, space) for size in SIZES for space in range(size, CAPACITY + 1)]


def evaluate(path):
    try:
        ratings = call_candidate(path, "rate_all", CHOICES, CAPACITY)
    except CandidateError as error:
        return invalid(str(error))
    if not isinstance(ratings, list | tuple) or len(ratings) != len(CHOICES):
        return invalid("rate_all() must return one rating for each choice.")
    if not all(type(rating) in (int, float) and -math.inf < rating < math.inf for rating in ratings):
        return invalid("priority() must return a finite number.")
    bins = count_bins(dict(zip(CHOICES, ratings, strict=True)))
    return {
        "combined_score": sum(ITEMS) / (bins * CAPACITY),
        "validity": 1.0,
        "error_info": "",
        "bins": bins,
        "bins_above_lower_bound": bins - math.ceil(sum(ITEMS) / CAPACITY),
    }


def count_bins(ratings):
    preferred = {size: [] for size in SIZES}
    for size, space in sorted(CHOICES, key=ratings.get, reverse=True):
        preferred[size].append(space)
    bins_by_space = Counter({CAPACITY: len(ITEMS)})
    for size in ITEMS:
        space = next(filter(bins_by_space.get, preferred[size]))
        bins_by_space[space] -= 1
        bins_by_space[space - size] += 1
    return len(ITEMS) - bins_by_space[CAPACITY]


def invalid(reason):
    return {"combined_score": 0.0, "validity": 0.0, "error_info": reason}
