"""EVOLVE-BLOCK markers: the comment lines, in any language, between which a file may change."""

import itertools
import re
from collections.abc import Iterator

from fleet.engine.fingerprints import fingerprint
from fleet.engine.programs import Files, UnusableReplyError
from portal.errors import InvalidArgumentError

START = "EVOLVE-BLOCK-START"
END = "EVOLVE-BLOCK-END"

# Only a comment's opening may come first, so that a sentence about the markers is not one.
_MARKER = re.compile(
    r"^[^\w\n]*+(?:(?i:rem|dnl|c) ++)?EVOLVE-BLOCK-(START|END)\b(?![^\n]*EVOLVE-BLOCK)[^\n]*+\n?",
    re.MULTILINE,
)

Span = tuple[int, int]


class MarkerError(ValueError):
    pass


def editable(text: str) -> list[Span]:
    """What lies between each pair of markers, or the whole text if it has none."""
    if not (markers := list(_markers(text))):
        return [(0, len(text))]
    for place, marker in enumerate(markers):
        if marker[1] != ("START", "END")[place % 2]:
            raise MarkerError(f"Line {_line(text, marker)} has EVOLVE-BLOCK-{marker[1]} out of turn.")
    if len(markers) % 2:
        raise MarkerError(f"The {START} on line {_line(text, markers[-1])} has no {END}.")
    return [(start.end(), end.start()) for start, end in zip(markers[::2], markers[1::2], strict=True)]


def require_paired(files: Files) -> None:
    for path, text in files.items():
        try:
            editable(text)
        except MarkerError as error:
            raise InvalidArgumentError(f"{path}: {error}") from None


def is_marked(text: str) -> bool:
    return any(_markers(text))


def _markers(text: str) -> Iterator[re.Match[str]]:
    """Tried only on lines that have the words: `find` is far quicker than a scan by the pattern."""
    end = 0
    while (at := text.find("EVOLVE-BLOCK-", end)) >= 0:
        if marker := _MARKER.match(text, text.rfind("\n", 0, at) + 1):
            yield marker
        end = text.find("\n", at) + 1 or len(text)


def confined(parent: str, changed: str, name: str) -> str:
    """The parent with the blocks of `changed`, which may restyle or leave out the rest, but not alter it."""
    if not is_marked(parent):
        if is_marked(changed):
            raise UnusableReplyError(f"{name} had no EVOLVE-BLOCK markers, and must get none.")
        return changed
    frame, _ = _split(parent)
    if not is_marked(changed):
        changed = _marked_again(frame, changed)
    try:
        new_frame, blocks = _split(changed)
    except MarkerError as error:
        raise UnusableReplyError(f"{name}: {error}") from None
    if len(new_frame) != len(frame):
        raise UnusableReplyError(f"{name} must keep its {START} and {END} lines, and get no new ones.")
    for old, new in zip(frame, new_frame, strict=True):
        before, after = (_MARKER.sub("", part).strip("\n") for part in (old, new))
        if after.strip() and after != before and fingerprint({name: after}) != fingerprint({name: before}):
            raise UnusableReplyError(f"{name} may change only between {START} and {END}.")
    return "".join(part for pair in zip(frame, [*blocks, ""], strict=True) for part in pair)


def _split(text: str) -> tuple[list[str], list[str]]:
    """The fixed parts, markers included, and the blocks between them."""
    cuts = [0, *(place for span in editable(text) for place in span), len(text)]
    parts = [text[start:end] for start, end in itertools.pairwise(cuts)]
    return (parts[::2], parts[1::2]) if is_marked(text) else ([text], [])


def _marked_again(frame: list[str], changed: str) -> str:
    """Models drop comments. With one block, the unchanged text around it still shows where it lies."""
    before, after = (_MARKER.sub("", part).strip() for part in (frame[0], frame[-1]))
    text = changed.strip()
    if len(frame) != 2 or not (text.startswith(before) and text[len(before) :].endswith(after)):
        return changed
    block = text[len(before) : len(text) - len(after)].lstrip("\n").rstrip()
    return f"{frame[0]}{block}\n{frame[1]}"


def _line(text: str, marker: re.Match[str]) -> int:
    return text.count("\n", 0, marker.start()) + 1
