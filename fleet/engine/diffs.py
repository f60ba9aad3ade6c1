"""SEARCH/REPLACE edits, read as loosely as models write them, and applied only where they surely belong."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from fleet.engine.blocks import MarkerError, Span, editable
from fleet.engine.programs import Files, UnusableReplyError
from fleet.engine.replies import named_in
from portal.text import shorten

FORMAT = (
    "<<<<<<< SEARCH\nlines to find, copied exactly\n=======\nlines to put in their place\n>>>>>>> REPLACE"
)
MOST_EDITS = 200
MOST_MATCHES = 50

_OPENING = re.compile(r"[ \t]*+(?:<\w++>|`{3}\w*+)?[ \t]*+<{3,}+ ?SEARCH>?\s*+", re.IGNORECASE)
_DIVIDER = re.compile(r"[ \t]*+={5,9}\s*+")
_CLOSING = re.compile(r"[ \t]*+>{3,}+ ?REPLACE\b.*+", re.IGNORECASE)
_FENCE = re.compile(r"\s*+(?:`{3}\w*+|</?\w++>)?\s*+")

# Each is tried only if those before it match nowhere.
_LIKENESSES: list[Callable[[str], str]] = [str, str.rstrip, str.strip, lambda line: "".join(line.split())]


class Replacement(NamedTuple):
    heading: str
    """The last line of text before it, which may name its file."""
    search: list[str]
    replace: list[str]


def replacements_in(reply: str) -> list[Replacement]:
    if "<<<" not in reply:
        return []
    found: list[Replacement] = []
    heading, parts = "", list[list[str]]()
    for line in reply.replace("\r\n", "\n").split("\n"):
        if not parts:
            if _OPENING.fullmatch(line):
                parts = [[]]
            elif not _FENCE.fullmatch(line):
                heading = line
        elif len(parts) == 1 and _DIVIDER.fullmatch(line):
            parts.append([])
        elif _CLOSING.fullmatch(line) or _OPENING.fullmatch(line):
            if len(parts) == 1 or _OPENING.fullmatch(line):
                break
            search, replace = parts
            if replace and replace[-1].rstrip() == "=======":
                replace.pop()  # weaker models close both halves alike
            found.append(Replacement(heading, search, replace))
            parts = []
        else:
            parts[-1].append(line)
    if parts:
        raise UnusableReplyError(f"Edit {len(found) + 1} lacks its ======= or its >>>>>>> REPLACE line.")
    if len(found) > MOST_EDITS:
        raise UnusableReplyError(f"The reply has more than {MOST_EDITS} edits.")
    return found


def applied(files: Files, replacements: list[Replacement]) -> dict[str, str]:
    """All of them in order, or none."""
    changed = dict(files)
    for number, (heading, search, replace) in enumerate(replacements, 1):
        if not any(map(str.strip, search)):
            raise UnusableReplyError(f"Edit {number} has nothing to search for.")
        named = named_in(heading, files) if len(files) > 1 else None
        places = named and _places({named: changed[named]}, search, replace)
        places = places or _places(changed, search, replace)
        if len(places) > 1:
            places = [place for place in places if _is_editable(changed[place.path], place.span)] or places
        if len(places) != 1:
            problem = "matches in several places. Give more lines" if places else "is not in the program"
            quoted = shorten("\n".join(search), 300)
            raise UnusableReplyError(f"The SEARCH text of edit {number} {problem}:\n{quoted}")
        [(path, (start, end), text)] = places
        changed[path] = changed[path][:start] + text + changed[path][end:]
    return changed


class _Place(NamedTuple):
    path: str
    span: Span
    text: str


def _places(files: Files, search: list[str], replace: list[str]) -> list[_Place]:
    for likeness in _LIKENESSES:
        if found := [
            _Place(path, span, "".join(f"{line}\n" for line in _indented(replace, search, lines)))
            for path, text in files.items()
            for span, lines in _matching_lines(text, search, likeness)
        ]:
            return found
    # Part of a line, though never part of a word or a number.
    wanted, new = "\n".join(search).strip(), "\n".join(replace).strip()
    return [
        _Place(path, (start, end), new)
        for path, text in files.items()
        for start in _occurrences(text, wanted)
        if not (_splits_a_word(text, start) or _splits_a_word(text, end := start + len(wanted)))
    ]


def _matching_lines(
    text: str, search: list[str], likeness: Callable[[str], str]
) -> Iterator[tuple[Span, list[str]]]:
    """Blank lines do not count. Lines are joined again so that `str.find` does the searching."""
    lines, offset = [], 0
    for line in text.split("\n"):
        if line.strip():
            lines.append((offset, line))
        offset += len(line) + 1
    wanted = [likeness(line) for line in search if line.strip()]
    joined = "".join(f"\n{likeness(line)}" for _, line in lines) + "\n"
    for at in _occurrences(joined, "\n" + "\n".join(wanted) + "\n"):
        first = joined.count("\n", 0, at)
        starts, matched = zip(*lines[first : first + len(wanted)], strict=True)
        yield (starts[0], starts[-1] + len(matched[-1]) + 1), list(matched)


def _occurrences(text: str, part: str) -> Iterator[int]:
    """Past the limit it refuses, since a place that was not looked at may be the one that is meant."""
    at = -1
    for _ in range(MOST_MATCHES + 1):
        if (at := text.find(part, at + 1)) < 0:
            return
        yield at
    raise UnusableReplyError(
        f"A SEARCH text matches in several places. Give more lines:\n{shorten(part.strip(), 300)}"
    )


def _indented(replace: list[str], search: list[str], matched: list[str]) -> list[str]:
    """Moved by as much as the model's quotation was off."""
    quoted, real = [_indent(line) for line in search if line.strip()], list(map(_indent, matched))
    filled = [line for line in replace if line.strip()]
    if quoted == real or not filled:
        return replace
    if quoted[1:] and quoted[1:] == real[1:]:  # only the opening line lost its indentation
        first, *rest = replace[replace.index(filled[0]) :]
        return [real[0] + first.lstrip(), *rest] if _indent(first) == quoted[0] else replace
    if _indent(filled[0]) == real[0] != quoted[0]:
        return replace  # only the quotation was off
    levels: dict[str, str] = {}
    for theirs, ours in zip(quoted, real, strict=True):
        levels.setdefault(theirs, ours)
    return [_moved(line, levels) if line.strip() else "" for line in replace]


def _moved(line: str, levels: dict[str, str]) -> str:
    """`levels` has the real indentation for each that was quoted. Others move as the first does."""
    indent, (quoted, real) = _indent(line), next(iter(levels.items()))
    if indent in levels:
        return levels[indent] + line.lstrip()
    if indent.startswith(quoted):
        return real + line.removeprefix(quoted)
    return real[: max(0, len(real) - len(quoted) + len(indent))] + line.lstrip()


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _splits_a_word(text: str, at: int) -> bool:
    return at > 0 and re.fullmatch(r"[\w.]\w|\d\.", text[at - 1 : at + 1]) is not None


def _is_editable(text: str, span: Span) -> bool:
    try:
        return any(start <= span[0] and span[1] <= end for start, end in editable(text))
    except MarkerError:
        return False
