"""How often Famou is asked, and how long Skerry waits."""

import os
import random
from datetime import datetime, timedelta

from django.utils import timezone

LONGEST_BACK_OFF_SECONDS = 600
LOG_SECONDS, LOG_BUSY_SECONDS = 300, 60  # between two copies of a log that nobody is reading


def poll_seconds() -> float:
    return float(os.environ.get("SKERRY_FAMOU_POLL_SECONDS", 30))


def patience() -> timedelta:
    """How long a request whose reply was lost may still take effect."""
    return timedelta(seconds=float(os.environ.get("SKERRY_FAMOU_PATIENCE_SECONDS", 60)))


def after(seconds: float, failures: int = 0, longest: float = LONGEST_BACK_OFF_SECONDS) -> datetime:
    """About that far ahead, doubled for each failure, and jittered so that runs spread out."""
    wait = min(seconds * 2 ** min(failures, 20), max(seconds, longest))
    return timezone.now() + timedelta(seconds=wait * random.uniform(0.9, 1.1))
