"""Between a text and a file. Free of Django, since the command line needs them too."""

from functools import partial
from io import BytesIO
from pathlib import Path

from portal.files import Incoming, decode_text
from portal.limits import CANDIDATE_BYTES, Limit


def text_file(path: str, text: str, *, executable: bool = False) -> Incoming:
    data = text.encode(errors="replace")
    return Incoming(path, len(data), executable, partial(BytesIO, data))


def text_at(path: Path, limit: Limit = CANDIDATE_BYTES) -> str:
    limit.check(path.stat().st_size, str(path))
    return decode_text(path.read_bytes(), str(path))
