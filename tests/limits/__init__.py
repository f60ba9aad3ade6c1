"""Each limit, tried just under and far over: `python -m tests.limits`."""
