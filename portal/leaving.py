"""Whether this `skerry serve` or `skerry worker` has been told to stop, as all its processes see it."""

import mmap

_flag = mmap.mmap(-1, 1)  # shared with every process forked after this import


def announce() -> None:
    _flag[0] = 1


def is_announced() -> bool:
    """If so, take no new work, and store what is in hand."""
    return bool(_flag[0])
