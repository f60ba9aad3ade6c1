"""Scoring the best of any run again under an experiment's evaluator."""
