import errno
import os
from unittest import mock

import pytest

from fleet import mishaps
from fleet.sandbox import Outcome
from fleet.sandbox.slot import STOPPED
from portal.errors import NetworkError

SCORED, INVALID, KILLED = Outcome(score=1, valid=True), Outcome(error="Too slow."), Outcome(error=STOPPED)
NO_SPACE = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def judged(*attempts):
    evaluate = mock.Mock(side_effect=attempts)
    try:
        return mishaps.with_second_chance(evaluate, clear_up=lambda: None)
    finally:
        assert evaluate.call_count == len(attempts)


@pytest.mark.parametrize("first", [KILLED, NO_SPACE, Outcome(error=str(NO_SPACE))])
def test_what_may_be_the_machines_failure_is_tried_again(first):
    assert judged(first, SCORED) == SCORED


def test_a_candidates_own_failure_stands_and_so_does_a_repeated_one():
    assert judged(INVALID) == INVALID
    assert judged(KILLED, KILLED) == KILLED
    with pytest.raises(OSError, match="No space"):
        judged(NO_SPACE, NO_SPACE)


@pytest.mark.parametrize("failure", [INVALID, NO_SPACE])
def test_no_failure_counts_while_the_disk_is_full(monkeypatch, failure):
    monkeypatch.setattr(mishaps, "LEAST_FREE_BYTES", 2**62)

    with pytest.raises(NetworkError):
        judged(failure)
