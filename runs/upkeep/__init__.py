"""Archiving and deleting runs."""
