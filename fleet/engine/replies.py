"""Finding the program in a model's answer."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from fleet.engine.tuner import BLOCK_START

# Looser than CommonMark, as models are: a fence may follow a sentence's colon or a tag, or precede a tag.
_FENCE = re.compile(r"([ \t]*+)(`{3,}+|~{3,}+)([^`<]*+)(?:</\w+>\s*)*+")
_LEAD_IN = re.compile(r"^[^`]*+(?<=[:>] |.[:>])(?=`{3})")
_DEFINITION = re.compile(r"^(?:def |class |(?=\w++ ?=))(\w+)", re.MULTILINE)
_NOT_CODE = {"bash", "console", "diff", "json", "output", "sh", "shell", "text"}


class UnusableReplyError(Exception):
    pass


def program_in(reply: str, shown: Sequence[str] = ()) -> str:
    """The answer among a reply's code blocks. `shown` holds the prompt's programs, the parent first.

    Models also quote those programs, and give snippets, usage and output.
    """
    blocks = [(language, text) for language, text in _blocks(_after_thinking(reply)) if text.strip()]
    if not blocks:
        raise UnusableReplyError("The reply holds no complete fenced code block.")
    quoted = {text.strip() for text in shown}
    names = set(_DEFINITION.findall(shown[0])) if shown else set()

    def plausibility(language: str, text: str) -> tuple[bool, ...]:
        is_program = BLOCK_START in text or not names.isdisjoint(_DEFINITION.findall(text))
        return (is_program, language not in _NOT_CODE, text.strip() not in quoted, BLOCK_START in text)

    best = max(plausibility(*block) for block in blocks)
    texts = [text for language, text in blocks if plausibility(language, text) == best]
    longest = max(map(len, texts))
    return next(text for text in reversed(texts) if 2 * len(text) > longest)


def _after_thinking(reply: str) -> str:
    """Some chat templates supply the opening tag themselves, so only the closing one is in the reply."""
    if closed := re.search(r"</think>[ \t\r]*$", reply, re.MULTILINE):
        return reply[closed.end() :]
    return reply.partition("</think>")[2] if reply.lstrip().startswith("<think>") else reply


def _blocks(text: str) -> Iterator[tuple[str, str]]:
    opening: re.Match[str] | None = None
    body: list[str] = []
    for line in text.replace("\r\n", "\n").split("\n"):
        fence = _FENCE.fullmatch(line if opening else _LEAD_IN.sub("", line))
        if opening is None:
            opening, body = fence, []
        elif fence and _closes(fence, opening):
            code = "\n".join(body) + "\n"
            yield opening[3].strip().lower(), textwrap.dedent(code) if opening[1] else code
            opening = None
        else:
            body.append(line)
    if opening and (rest := "\n".join(body).rstrip()):
        if not rest.endswith(opening[2]):
            raise UnusableReplyError("The reply ends inside a code block.")
        yield opening[3].strip().lower(), rest.removesuffix(opening[2]) + "\n"


def _closes(fence: re.Match[str], opening: re.Match[str]) -> bool:
    """As in CommonMark: no shorter, with no label, and not indented like the code inside."""
    return fence[2].startswith(opening[2]) and not fence[3].strip() and len(fence[1]) < len(opening[1]) + 4
