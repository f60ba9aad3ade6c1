"""Task folders written for OpenEvolve and ShinkaEvolve. Free of Django. See docs/bring-your-task.md."""
