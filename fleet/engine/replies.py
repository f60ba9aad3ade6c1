"""Finding the program in a model's answer."""

import re
import textwrap
from collections.abc import Iterator

from fleet.engine.tuner import BLOCK_START

# Looser than CommonMark, as models are: a fence may follow a sentence's colon or a tag, or precede a tag.
_FENCE = re.compile(r"([ \t]*+)(`{3,}+|~{3,}+)([^`<]*+)(?:</\w+>\s*)*+")
_LEAD_IN = re.compile(r"^[^`]*+(?<=[:>] |.[:>])(?=`{3})")
_NOT_CODE = {"bash", "console", "diff", "json", "output", "sh", "shell", "text"}


class UnusableReplyError(Exception):
    pass


def program_in(reply: str) -> str:
    """Models also quote the old program, snippets and output. The answer is the last block of some size."""
    answer = reply.partition("</think>")[2] if reply.lstrip().startswith("<think>") else reply
    blocks = [(language, text) for language, text in _blocks(answer) if text.strip()]
    if not blocks:
        raise UnusableReplyError("The reply holds no complete fenced code block.")
    texts = (
        [text for _, text in blocks if BLOCK_START in text]
        or [text for language, text in blocks if language not in _NOT_CODE]
        or [text for _, text in blocks]
    )
    longest = max(map(len, texts))
    return next(text for text in reversed(texts) if 2 * len(text) > longest)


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
    if opening and any(body):
        raise UnusableReplyError("The reply ends inside a code block.")


def _closes(fence: re.Match[str], opening: re.Match[str]) -> bool:
    """As in CommonMark: no shorter, with no label, and not indented like the code inside."""
    return fence[2].startswith(opening[2]) and not fence[3].strip() and len(fence[1]) < len(opening[1]) + 4
