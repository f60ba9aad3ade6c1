"""From a run directory to rows, reading only what is new."""
