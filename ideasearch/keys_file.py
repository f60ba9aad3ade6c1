"""Reads an api_keys.json within the limits on a config. Free of Django: the command line needs it too."""

import json
import re
from typing import Any

from portal.errors import InvalidArgumentError
from portal.limits import CONFIG_BYTES, CONFIG_DEPTH

_HINTS = {
    r"```": "Remove the ``` lines.",
    r"(?m)^[ \t]*(?://|/\*|#)": "Remove the comments.",
    r",\s*[]}]": "Remove the comma after the last item.",
}


def read_keys(text: str, name: str) -> dict[str, Any]:
    CONFIG_BYTES.check(len(text.encode(errors="replace")), name)
    try:
        keys = json.loads(text)
    except ValueError as error:
        hint = "".join(f" {advice}" for pattern, advice in _HINTS.items() if re.search(pattern, text))
        raise InvalidArgumentError(f"{name} is not JSON: {error}.{hint}") from None
    except RecursionError:
        raise InvalidArgumentError(CONFIG_DEPTH.refusal(f"{name}: the nesting")) from None
    if not isinstance(keys, dict):
        raise InvalidArgumentError(f"{name} must be a JSON object, with a key for each model.")
    level: list[Any] = [keys]
    for _ in range(CONFIG_DEPTH.value):
        values = (value for each in level for value in (each.values() if isinstance(each, dict) else each))
        level = [value for value in values if isinstance(value, dict | list)]
    if level:
        raise InvalidArgumentError(CONFIG_DEPTH.refusal(f"{name}: the nesting"))
    return keys
