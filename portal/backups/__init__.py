"""A whole installation in one zip file. docs/backups.md describes the file and the commands."""
