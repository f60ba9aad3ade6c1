"""What a worker's label may be. Free of Django: the command line checks configs too."""

LABEL = r"[a-z0-9][a-z0-9_-]{0,39}"
LABEL_RULE = "up to 40 lower-case letters, digits, - and _"
