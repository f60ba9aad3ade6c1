"""Splits text into words, and packs which candidates have each word into lines of text.

A set of candidates is an integer in which bit N stands for the Nth of them.
"""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from urllib.parse import quote

LONGEST = 40
MOST_LINES_HELD = 50_000

_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"\d+(?:\.\d+)?|[^\W\d_{_IDEOGRAPHS}]+")
_PAIR = re.compile(f"(?=([{_IDEOGRAPHS}]{{1,2}}))")  # these scripts have no spaces to split at


def words_in(text: str) -> set[str]:
    text = text.casefold()
    found = {word[:LONGEST] for word in _WORD.findall(text)}
    return found if text.isascii() else found.union(_PAIR.findall(text))


def fact(field: str, value: object) -> str:
    """A word that stands for a field's value, and that no text has."""
    return f"{field}={quote(str(value)[:200], errors='replace')}"


def label_of(word: str) -> str:
    """Its shelf. Words that begin alike share one. Numbers, which are many, are spread evenly."""
    if _matches_as_start(word):
        return word[0] if _PAIR.match(word) else word[:2]
    return f"{word.rpartition('=')[0]}#{zlib.crc32(word.encode()) % 64}"


def _matches_as_start(word: str) -> bool:
    return word[0].isalpha() and "=" not in word


def shelve(candidates: Iterable[tuple[int, Iterable[str], Iterable[str]]]) -> Iterator[tuple[str, str]]:
    """From each candidate's place, texts and facts to labels and their entries. A label may come twice."""
    lines: dict[str, int] = defaultdict(int)
    words: dict[str, int] = defaultdict(int)
    size = 0
    for place, texts, facts in candidates:
        bit = 1 << place
        for word in facts:
            words[word] |= bit
        for text in texts:
            size += len(text)
            for line in text.split("\n"):  # relatives share most of their lines, so each is split once
                lines[line] |= bit
        if len(lines) > MOST_LINES_HELD or size > 100 * MOST_LINES_HELD:
            yield from _pack(lines, words)
            lines, words, size = defaultdict(int), defaultdict(int), 0
    yield from _pack(lines, words)


def _pack(lines: dict[str, int], words: dict[str, int]) -> Iterator[tuple[str, str]]:
    for line, holders in lines.items():
        for word in words_in(line):
            words[word] |= holders
    shelves = defaultdict(list)
    for word, holders in words.items():
        lowest = (holders & -holders).bit_length() - 1
        shelves[label_of(word)].append(f"\n{word} {lowest} {holders >> lowest:x}")
    return ((label, "".join(entries)) for label, entries in shelves.items())


def entry_pattern(word: str) -> re.Pattern[str]:
    ending = "[^ ]*" if _matches_as_start(word) else ""
    return re.compile(rf"\n{re.escape(word)}{ending} (\d+) (\w+)")


def holders_in(entries: str, pattern: re.Pattern[str]) -> int:
    holders = 0
    for lowest, bits in pattern.findall(entries):
        holders |= int(bits, 16) << int(lowest)
    return holders
