"""Source code and diffs as escaped, coloured HTML."""

import difflib
from functools import lru_cache

import pygments
from django.utils.safestring import SafeString, mark_safe
from pygments.formatters.html import HtmlFormatter
from pygments.lexers import find_lexer_class_for_filename
from pygments.lexers.special import TextLexer

# Lexers and difflib can take minutes on large or hostile text, which a page cannot wait for.
MOST_TO_LEX = 100_000
LONGEST_LINE_TO_LEX = 2_000
MOST_LINES_TO_MATCH = 3_000
OPENING_TAG = '<pre tabindex="0">'  # so that a keyboard can scroll it

# Each search reads the entry points of every installed package.
_lexer_for = lru_cache(maxsize=256)(find_lexer_class_for_filename)


def highlighted(text: str, filename: str) -> SafeString:
    tame = len(text) <= MOST_TO_LEX and max(map(len, text.split("\n"))) <= LONGEST_LINE_TO_LEX
    lexer = (_lexer_for(filename) if tame else None) or TextLexer
    numbered = tame and not filename.endswith(".diff")
    formatter = HtmlFormatter(cssclass="sk-code", linenos="inline" if numbered else False)
    html = pygments.highlight(text, lexer(stripnl=False), formatter)
    return mark_safe(html.replace("<pre>", OPENING_TAG, 1))


def unified_diff(old: str, new: str, name: str) -> str:
    before, after = old.splitlines(), new.splitlines()
    if (
        max(len(before), len(after)) > MOST_LINES_TO_MATCH
        and len(set(before) ^ set(after)) > MOST_LINES_TO_MATCH
    ):
        return f"--- {name}\n+++ {name}\nToo many lines differ to show.\n"
    return "".join(f"{line}\n" for line in difflib.unified_diff(before, after, name, name, lineterm=""))
