"""Filtering, sorting and searching runs and candidates, and the stars, tags and notes that help."""
