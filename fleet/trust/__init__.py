"""Whether a run's winners can be believed: repeats, tampering and the hold-out. See docs/winners.md."""
