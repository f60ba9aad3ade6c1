"""The parts of `python -m benchmarks.search_quality`."""
