"""Log lines, as text or JSON. Code keeps keys out of its messages; this catches what libraries quote."""

import json
import logging
import re

from pythonjsonlogger.json import JsonFormatter

SHORTEST_SECRET = 8  # placeholders such as "x" are left alone

# No pattern matches a quote or a backslash, so a line of JSON stays valid.
_LOOKS_SECRET = re.compile(
    r"""
      (?<=://) [^\s/@"'\\]* : [^\s/@"'\\]+ (?=@)
    | (?<=Bearer\ ) [\w.~+/=-]+
    | skerry_[\w-]{43}
    | \b sk-[\w-]{16,}
    | (?: (?<=/sign-in/) | (?<=/join/) ) [\w/:-]+
    | (?: (?<=[?&]code=) | (?<=[?&]key=) | (?<=token=) ) [^\s&"'\\]+
    """,
    re.VERBOSE,
)

_secrets: set[str] = set()


def conceal(*secrets: str) -> None:
    """Keep these out of all that this process logs from now on."""
    for secret in secrets:
        if len(secret) >= SHORTEST_SECRET:
            _secrets.update((secret, json.dumps(secret)[1:-1]))


def redact(text: str) -> str:
    for secret in sorted(_secrets.copy(), key=len, reverse=True):
        text = text.replace(secret, "[secret]")
    return _LOOKS_SECRET.sub("[secret]", text)


class Plain(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")

    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


class Json(JsonFormatter):
    def __init__(self) -> None:
        names = {"levelname": "level", "name": "logger", "processName": "program", "exc_info": "traceback"}
        fields = ["levelname", "name", "processName", "process", "message"]
        super().__init__(fields, rename_fields=names, timestamp="time")

    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))
