"""Readers of other search tools' output."""
