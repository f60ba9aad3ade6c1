"""Telling a failure of the machine from a failure of the candidate, which it must never be taken for."""

import errno
import logging
import os
import shutil
import time
from collections.abc import Callable

from django.conf import settings

from fleet.sandbox import Outcome
from fleet.sandbox.slot import STOPPED
from fleet.sandbox.supervisor import DIED
from portal.errors import NetworkError
from portal.limits import MB

logger = logging.getLogger(__name__)

LEAST_FREE_BYTES = 16 * MB
WARNING_SECONDS = 60
_NO_SPACE = os.strerror(errno.ENOSPC)

_warned_at = -float("inf")


def disk_is_full() -> bool:
    """Then this machine leaves evaluations to others, or until there is room."""
    global _warned_at
    is_full = shutil.disk_usage(settings.HOME).free < LEAST_FREE_BYTES
    if is_full and time.monotonic() - _warned_at > WARNING_SECONDS:
        _warned_at = time.monotonic()
        logger.error("The disk of %s is full, so this worker evaluates nothing", settings.HOME)
    return is_full


def with_second_chance(evaluate: Callable[[], Outcome], *, clear_up: Callable[[], None]) -> Outcome:
    """A failure that may be the machine's stands only if it happens again, in a new sandbox, with room."""
    for is_last in (False, True):
        try:
            outcome = evaluate()
        except Exception as error:
            if _NO_SPACE not in str(error):
                raise
            _require_room(clear_up)
            if is_last:
                raise
        else:
            if not _is_suspect(outcome):
                break
            _require_room(clear_up)
    return outcome


def _is_suspect(outcome: Outcome) -> bool:
    if outcome.valid:
        return False
    has_died = STOPPED in outcome.error or DIED in outcome.error
    return has_died or _NO_SPACE in outcome.error + outcome.output or disk_is_full()


def _require_room(clear_up: Callable[[], None]) -> None:
    clear_up()  # first, in case the candidate is what filled the disk
    if disk_is_full():
        raise NetworkError("The worker's disk is full.")  # so the job waits for the next worker
