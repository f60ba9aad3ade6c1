"""Text from users and models, made fit to store."""

import math
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

# PostgreSQL refuses NUL, and no database encodes half of a surrogate pair.
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def storable(value: Any) -> Any:
    """A string or JSON value with what no database can hold replaced: U+FFFD for characters, null for NaN."""
    if isinstance(value, str):
        return value if value.isascii() and "\x00" not in value else _UNSTORABLE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {storable(key): storable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [storable(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def shorten(text: str, length: int) -> str:
    """Keep both ends: a traceback starts with where and ends with what."""
    if len(text) <= length:
        return text
    half = (length - 3) // 2
    return f"{text[:half]} … {text[-half:]}"


def time_unit(longest: float) -> tuple[str, int]:
    """For an axis that ends at this many seconds: the unit's name and its seconds."""
    return ("Hours", 3600) if longest > 7200 else ("Minutes", 60) if longest > 180 else ("Seconds", 1)


def dollars(amount: float) -> str:
    """One call often costs less than a cent."""
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${Decimal(f'{amount:.2g}'):f}"


def cost_text(cost: float | None, unpriced_calls: int) -> str:
    if cost is None:
        return "unknown" if unpriced_calls else "none"
    return f"at least {dollars(cost)}" if unpriced_calls else dollars(cost)


def labelled(facts: Mapping[str, Any]) -> list[tuple[str, str]]:
    """A document's fields as labels and text for people, without the empty ones."""

    def text(value: Any) -> str:
        if isinstance(value, list):
            return "\n".join(map(str, value[:50])) + (f"\nand {len(value) - 50:,} more" if value[50:] else "")
        return str(value)

    shown = {name: value for name, value in facts.items() if value not in (None, "", [])}
    return [(name.replace("_", " ").capitalize(), text(value)) for name, value in shown.items()]
