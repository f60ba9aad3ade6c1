"""Takes the keys out of the other tools' configs before a folder is sent or stored."""

import re
from collections.abc import Iterator, Mapping

import yaml

from experiments.foreign import layout
from portal.errors import InvalidArgumentError
from portal.files import Incoming, text_file
from portal.limits import CONFIG_BYTES
from portal.yaml_documents import load_yaml

REMOVED = "removed-by-skerry"
VARIABLE = re.compile(r"\$\{([^}]+)\}")
_ENDINGS = "(?:api|access|secret)[_-]?key|(?:api|auth|access|hf)[_-]token|secret|password|authorization"
_SECRET = rf"(?i:[\w-]*(?:{_ENDINGS}))"
_IN_A_LINE = re.compile(rf"""(?<![\w-])({_SECRET}["']?[ \t]*[:=][ \t]*)(?![\s"']*\$\{{)[^\s][^\r\n]*""")
_IN_AN_ADDRESS = re.compile(r"(?<=://)[^/@\s]+(?=@)|(?<=[?&]key=)[^&\s\"']+|(?<=[?&]api[_-]key=)[^&\s\"']+")
_COMMENT = re.compile(r"(?<!\S)#[^\r\n]*")
_TOOLS_SECTION = re.compile(r"""(?m)(?:^ *|[\r{,] *)["']?(llm|evo|evo_config|extra_cmd_args)["']? *:""")


def without_keys(files: Mapping[str, Incoming], config_path: str = "") -> dict[str, Incoming]:
    """Every such config is cleaned, not only the chosen one: the evaluator can read them all."""
    cleaned = dict(files)
    for path, file in files.items():
        if (path == config_path or layout.is_yaml(path)) and file.size <= CONFIG_BYTES.value:
            with file.open() as content:
                text = content.read().decode("utf-8-sig", errors="replace")
            if _TOOLS_SECTION.search(text) and (safe := _cleaned(text)) != text:
                cleaned[path] = text_file(path, safe, executable=file.executable)
    return cleaned


def _cleaned(text: str) -> str:
    def blank(lines: str) -> str:
        return _IN_A_LINE.sub(rf"\1{REMOVED}", lines)

    try:
        load_yaml(text.encode(), "")  # for its limits
        root = yaml.compose(text, yaml.SafeLoader)  # the quick loader's marks do not count characters
    except (InvalidArgumentError, yaml.YAMLError):
        return _IN_AN_ADDRESS.sub(REMOVED, blank(text))
    for start, end in sorted(set(_secret_spans(root)), reverse=True):
        old = text[start:end]
        anchor = re.match(r"(&\S+\s+)?", old)
        assert anchor
        text = text[:start] + anchor[0] + REMOVED + old[len(old.rstrip()) :] + text[end:]
    return _IN_AN_ADDRESS.sub(REMOVED, _COMMENT.sub(lambda comment: blank(comment[0]), text))


def _secret_spans(node: yaml.Node | None, *, is_secret: bool = False) -> Iterator[tuple[int, int]]:
    """An alias leads to its anchor, which is where the key is written."""
    if isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            is_named = isinstance(key.value, str) and bool(re.fullmatch(f"{_SECRET}s?", key.value[:100]))
            yield from _secret_spans(value, is_secret=is_secret or is_named)
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _secret_spans(item, is_secret=is_secret)
    elif (
        node
        and is_secret
        and node.value
        and not (node.tag.endswith(":null") or VARIABLE.fullmatch(node.value))
    ):
        yield node.start_mark.index, node.end_mark.index
