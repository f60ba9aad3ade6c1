"""The fault harness: `python -m tests.faults --help`. docs/reliability.md says what it does and checks."""
