import json
import re

from portal.text import storable

_RISKY_ESCAPE = re.compile(r"\\u(?:0000|[dD][89a-fA-F])")


def json_text(data: bytes) -> str:
    """A JSON document without NUL or half a surrogate pair, which a model can write and no database keeps."""
    text = data.decode().removeprefix("\ufeff")  # several times quicker than the utf-8-sig codec
    return json.dumps(storable(json.loads(text))) if "\\" in text and _RISKY_ESCAPE.search(text) else text
