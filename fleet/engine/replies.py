"""Finding whole files in a model's answer."""

import posixpath
import re
import textwrap
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from fleet.engine.blocks import START
from fleet.engine.programs import UnusableReplyError

# Looser than CommonMark, as models are: a fence may follow a sentence's colon or a tag, or precede a tag.
_FENCE = re.compile(r"([ \t]*+)(`{3,}+|~{3,}+)([^`<]*+)(?:</\w+>\s*)*+")
_LEAD_IN = re.compile(r"^[^`]*+(?<=[:>] |.[:>])(?=`{3})")
_DEFINITION = re.compile(r"\n(?:def |class |(?=\w++ ?=))(\w+)")
_NOT_CODE = {"bash", "console", "diff", "json", "output", "sh", "shell", "text"}


class _Block(NamedTuple):
    heading: str
    """The last line of text before it."""
    language: str
    text: str


def named_in(line: str, paths: Collection[str]) -> str | None:
    """The file that a heading speaks of, by its path or else by its name alone."""
    for spelling in (str, posixpath.basename):
        named = [p for p in paths if re.search(rf"(?<![\w/-]){re.escape(spelling(p))}(?![\w/])", line[:2000])]
        if len(named) == 1:
            return named[0]
    return None


def files_in(reply: str, paths: Collection[str]) -> dict[str, str]:
    """The blocks that stand under, or are labelled with, the name of one of several files."""
    found = {}
    for heading, language, text in _blocks(after_thinking(reply)):
        if text.strip() and (path := named_in(language, paths) or named_in(heading, paths)):
            found[path] = text
    return found


def program_in(reply: str, shown: Sequence[str] = ()) -> str:
    """The answer among a reply's code blocks. `shown` holds the prompt's programs, the parent first.

    Models also quote those programs, and give snippets, usage and output.
    """
    blocks = [
        (language.lower(), text) for _, language, text in _blocks(after_thinking(reply)) if text.strip()
    ]
    if not blocks:
        raise UnusableReplyError("The reply holds no complete fenced code block.")
    quoted = {text.strip() for text in shown}
    names = names_defined(shown[0]) if shown else set()

    def plausibility(language: str, text: str) -> tuple[bool, ...]:
        is_program = START in text or not names.isdisjoint(names_defined(text))
        return (is_program, language not in _NOT_CODE, text.strip() not in quoted, START in text)

    best = max(plausibility(*block) for block in blocks)
    texts = [text for language, text in blocks if plausibility(language, text) == best]
    longest = max(map(len, texts))
    return next(text for text in reversed(texts) if 2 * len(text) > longest)


def names_defined(program: str) -> set[str]:
    return set(_DEFINITION.findall(f"\n{program}"))


def after_thinking(reply: str) -> str:
    """Some chat templates supply the opening tag themselves, so only the closing one is in the reply."""
    if closed := re.search(r"</think>[ \t\r]*$", reply, re.MULTILINE):
        return reply[closed.end() :]
    return reply.partition("</think>")[2] if reply.lstrip().startswith("<think>") else reply


def _blocks(text: str) -> Iterator[_Block]:
    opening: re.Match[str] | None = None
    body: list[str] = []
    heading = ""
    for line in text.replace("\r\n", "\n").split("\n"):
        fence = _FENCE.fullmatch(line if opening else _LEAD_IN.sub("", line))
        if opening is None:
            opening, body = fence, []
            heading = line.partition("```")[0].strip() or heading
        elif fence and _closes(fence, opening):
            code = "\n".join(body) + "\n"
            yield _Block(heading, opening[3].strip(), textwrap.dedent(code) if opening[1] else code)
            opening, heading = None, ""
        else:
            body.append(line)
    if opening and (rest := "\n".join(body).rstrip()):
        if not rest.endswith(opening[2]):
            raise UnusableReplyError("The reply ends inside a code block.")
        yield _Block(heading, opening[3].strip(), rest.removesuffix(opening[2]) + "\n")


def _closes(fence: re.Match[str], opening: re.Match[str]) -> bool:
    """As in CommonMark: no shorter, with no label, and not indented like the code inside."""
    return fence[2].startswith(opening[2]) and not fence[3].strip() and len(fence[1]) < len(opening[1]) + 4
