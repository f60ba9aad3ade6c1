"""One digest for programs that differ only in layout or comments. In doubt, they count as different.

Pygments and `ast` would each cost more than the rest of a candidate, and neither is safe on hostile text.
"""

import functools
import hashlib
import posixpath
import re
from collections.abc import Iterator

from fleet.engine.programs import Files

# Closing quotes are optional throughout, which keeps each scan linear.
_PYTHON = re.compile(
    r"""
    (?:[ \t]|\\\n)*+ (?:\#[^\n]*+)?+
    (
        \n (?:[ \t]*+ (?:\#[^\n]*+)?+ \n)*+ [ \t]*+
      | (?i:[rbuft]{0,2}) (?: "{3} (?:[^\\]|\\.)*? (?:"{3}|\\?\Z) | '{3} (?:[^\\]|\\.)*? (?:'{3}|\\?\Z) )
      | (?i:r?[ft]r?) " (?:[^"{\\\n]|\\.|\{\{|\{[^}\n]*+\}?)*+ "?    # quotes can nest in the braces
      | (?i:r?[ft]r?) ' (?:[^'{\\\n]|\\.|\{\{|\{[^}\n]*+\}?)*+ '?
      | (?i:[rbu]{0,2}) (?: " (?:[^"\\\n]|\\.)*+ "? | ' (?:[^'\\\n]|\\.)*+ '? )
      | [\w.]++
      | [-+*/%&|^@<>=!:]= | \*\*=? | //=? | >>=? | <<=? | ->
      | .
    )
    """,
    re.VERBOSE | re.DOTALL,
)
_BRACES = re.compile(
    r"""
    (?: [ \t]++ | //[^\n]*+ | /\* (?:(?!/\*).)*? \*/ )*+
    (
        \n (?:[ \t]*+ (?://[^\n]*+)?+ \n)*+
      | \# (?:[^\\\n]|\\.)*+ \n?
      | \w*+ (?: " (?:[^"\\\n]|\\.)*+ "? | ' (?:[^'\\\n]|\\.)*+ '? )
      | [\w.]++
      | /\* .*+                                 # a comment that nests, or never ends
      | (?:[-+*%&|^<>=!:?]|/(?![/*]))++
      | .
    )
    """,
    re.VERBOSE | re.DOTALL,
)
# Raw and multi-line strings, directives in comments, and comments that go on to the next line.
_BEYOND_THE_SCAN = re.compile(r'`|"""|(?:R|\br#*+|@\$?)"|//(?:go:|export)|import "C"|//[^\n/]*+\\\n')
_WHOLE_LITERAL = re.compile(r"""\w*+(?:"(?:[^"\\]|\\.)*+"|'\\?"')""", re.DOTALL)
_LINES_MATTER = {".go", ".kt", ".scala", ".swift"}
_FREE_FORM = {".c", ".cc", ".cpp", ".cs", ".cu", ".cuh", ".cxx", ".h", ".hpp", ".java", ".rs"}
_DEFINITION = re.compile(r"\n\n(?=def |class |@)")
_TOP_LEVEL = "\n1"
_LONGEST_REMEMBERED = 10_000
_DEPTH = dict.fromkeys("([{", 1) | dict.fromkeys(")]}", -1)


def fingerprint(files: Files) -> str:
    digest = hashlib.blake2b(digest_size=16)
    for name, text in sorted(files.items()):
        essence = _essence(posixpath.splitext(name)[1], text)
        digest.update(f"{len(name)} {len(essence)} {name}{essence}".encode(errors="replace"))
    return digest.hexdigest()


def _essence(suffix: str, text: str) -> str:
    lines = f"\n{text}\n\n".replace("\r\n", "\n").replace("\r", "\n")
    if suffix == ".py":
        return "\0".join(_python_parts(lines))
    if suffix not in _FREE_FORM | _LINES_MATTER or _BEYOND_THE_SCAN.search(lines):
        return text
    tokens, line_end = _BRACES.findall(lines), "\n" * (suffix in _LINES_MATTER)
    if any('"' in token and token[0] != "#" and not _WHOLE_LITERAL.fullmatch(token) for token in tokens):
        return text  # a string that goes on to the next line, or one that a lifetime's quote ran into
    return "\0".join(filter(None, (line_end if token[0] == "\n" else token for token in tokens)))


def _python_parts(text: str) -> Iterator[str]:
    """An edit leaves most definitions as they were, so each is scanned once and remembered."""
    start = 0
    for cut in _DEFINITION.finditer(text):
        part = text[start : cut.end()]
        essence, is_closed = (_remembered if len(part) < _LONGEST_REMEMBERED else _scan_python)(part)
        if not is_closed:
            break
        if essence != _TOP_LEVEL:  # more than comments
            yield essence.removesuffix(f"\0{_TOP_LEVEL}")
        start = cut.start()
    yield _scan_python(text[start:])[0]


def _scan_python(text: str) -> tuple[str, bool]:
    """Its tokens, and whether it ends outside every string and bracket."""
    tokens, depth, indents = [], 0, [""]
    for token in _PYTHON.findall(text):
        if token[0] != "\n":
            depth += _DEPTH.get(token, 0)
            tokens.append(token)
        elif depth <= 0:
            indent = token[token.rindex("\n") + 1 :]
            if indent in indents:
                del indents[indents.index(indent) + 1 :]
            elif indent.startswith(indents[-1]):
                indents.append(indent)
            else:
                tokens.append(indent)  # an error, which its mended version must not be taken for
            tokens.append(f"\n{len(indents)}")
    return "\0".join(tokens), depth == 0 and tokens[-1] == _TOP_LEVEL


_remembered = functools.lru_cache(maxsize=1024)(_scan_python)
