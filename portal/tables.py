"""Rows as a CSV or JSON Lines download, written as they are sent."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from django import forms
from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header

from portal.text import storable

Row = Mapping[str, Any]

# Excel holds 32,767 UTF-16 units in a cell. It takes the rest as further cells, which could be formulas.
LONGEST_CELL = 32_000
_FORMULA = re.compile("[\t\r\n]|\\s*[-=+@\uff0d\uff1d\uff0b\uff20]")
_SENT_AT = 1 << 16
_AS_THEY_ARE = {int, float, bool, type(None)}
_as_json = json.JSONEncoder(ensure_ascii=False).encode


class FormatForm(forms.Form):
    # Not `format`, which the REST framework keeps for itself.
    to = forms.ChoiceField(
        required=False, choices=[("csv", "csv"), ("jsonl", "jsonl")], help_text="csv (the default) or jsonl."
    )


def download(stem: str, to: str, columns: Sequence[str], rows: Iterable[Row]) -> StreamingHttpResponse:
    to = to or "csv"
    return StreamingHttpResponse(
        _csv(columns, rows) if to == "csv" else _json_lines(rows),
        content_type="application/octet-stream",
        headers={"Content-Disposition": content_disposition_header(True, f"{stem}.{to}")},
    )


def _csv(columns: Sequence[str], rows: Iterable[Row]) -> Iterator[str]:
    buffer = io.StringIO()
    buffer.write("\ufeff")  # or Excel reads it in the machine's code page
    # All text is quoted, so that a semicolon or a tab in it starts no cell where those are separators.
    writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(cell, columns))
    for row in rows:
        writer.writerow([it if type(it) in _AS_THEY_ARE else cell(it) for it in map(row.get, columns)])
        if buffer.tell() > _SENT_AT:
            yield _drain(buffer)
    yield _drain(buffer)


def _json_lines(rows: Iterable[Row]) -> Iterator[str]:
    buffer, encoder = io.StringIO(), json.JSONEncoder(default=datetime.isoformat, separators=(",", ":"))
    for row in rows:
        buffer.write(encoder.encode(row) + "\n")
        if buffer.tell() > _SENT_AT:
            yield _drain(buffer)
    yield _drain(buffer)


def _drain(buffer: io.StringIO) -> str:
    text = buffer.getvalue()
    buffer.seek(0)
    buffer.truncate()
    return text


def cell(value: Any) -> Any:
    """A number stays one. Text that a spreadsheet would take for a formula gets a ' before it."""
    if value is None or isinstance(value, (int, float)):
        return value
    if isinstance(value, datetime):
        return value.isoformat()
    if not value:
        return ""
    text = storable(value if isinstance(value, str) else _as_json(value))
    if len(text) > LONGEST_CELL // 2 and len(units := text.encode("utf-16-le")) > 2 * LONGEST_CELL:
        text = units[: 2 * LONGEST_CELL].decode("utf-16-le", "ignore") + " … (cut: JSON Lines has it whole)"
    return f"'{text}" if _FORMULA.match(text) else text
