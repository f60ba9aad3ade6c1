"""Changing the course of a search while it runs."""
