"""YAML from users, bounded in size, nesting and alias expansion."""

import re
from dataclasses import dataclass
from typing import Any

import yaml
from yaml.constructor import ConstructorError

from portal.errors import InvalidArgumentError
from portal.files import decode_text, printable
from portal.limits import CONFIG_ALIASES, CONFIG_BYTES, CONFIG_DEPTH

# Causes that are hard to see in an editor.
_HINTS = {
    r"(?m)^ *\t": "Indent with spaces, not tabs.",
    r"[\u00a0\u3000]": "Replace the no-break or full-width space there with a plain one.",
    r"\uff1a": "Replace the full-width colon there with a plain one and a space.",
    r"```": "Remove the ``` lines.",
}


class _Loader(yaml.CSafeLoader):
    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        # YAML 1.1 reads 010 as 8 and 1:30 as 90. Left as text, they are refused where a number is wanted.
        is_number = isinstance(node, yaml.ScalarNode) and node.tag.endswith((":int", ":float"))
        if is_number and (len(node.value) > 100 or re.search(r"^[-+]?0[0-9_]+$|:", node.value)):
            return node.value
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, TypeError):
            problem = f"this is not a valid {node.tag.rpartition(':')[2]}; put it in quotes if it is text"
            raise ConstructorError(problem=problem, problem_mark=node.start_mark) from None


@dataclass
class _Extent:
    """How large and deep a value is once its aliases are written out."""

    anchor: str | None = None
    size: int = 1
    depth: int = 0
    keys: set[str] | None = None
    text: str | None = None
    items: int = 0


def load_yaml(data: bytes, name: str) -> object:
    CONFIG_BYTES.check(len(data), name)
    text = decode_text(data, name)
    if unprintable := yaml.reader.Reader.NON_PRINTABLE.search(text):
        line = text.count("\n", 0, unprintable.start()) + 1
        raise InvalidArgumentError(f"{name}, line {line}: remove the character U+{ord(unprintable[0]):04X}.")
    try:
        _check_structure(text, name)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # libyaml looks ahead, and may meet its own bound first
            raise InvalidArgumentError(CONFIG_DEPTH.refusal(f"{name}: the nesting")) from None
        # The line itself is never quoted, as it may hold a key.
        line = error.problem_mark.line if error.problem_mark else 0
        start = f" (from line {error.context_mark.line + 1})" if error.context_mark else ""
        context = f"{error.context}{start}, " if error.context else ""
        nearby = "\n".join(text.split("\n")[max(line - 1, 0) : line + 1])
        hint = "".join(f" {advice}" for pattern, advice in _HINTS.items() if re.search(pattern, nearby))
        raise InvalidArgumentError(
            f"{name}, line {line + 1} is not valid YAML: {context}{error.problem}.{hint}"
        ) from None


def _check_structure(text: str, name: str) -> None:
    """Works on the parser's events, so nothing is built before it is known to be within the limits."""
    stack, anchors, aliases = [_Extent()], dict[str | None, _Extent](), 0
    for event in yaml.parse(text, _Loader):
        where = f"{name}, line {event.start_mark.line + 1}" if event.start_mark else name
        if isinstance(event, yaml.CollectionStartEvent):
            is_mapping = isinstance(event, yaml.MappingStartEvent)
            CONFIG_DEPTH.check(len(stack), f"{where}: the nesting")
            stack.append(_Extent(event.anchor, depth=1, keys=set() if is_mapping else None))
            continue
        if isinstance(event, yaml.CollectionEndEvent):
            value = stack.pop()
        elif isinstance(event, yaml.ScalarEvent):
            value = _Extent(event.anchor, len(event.value) or 1, text=event.value)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise InvalidArgumentError(f"{where}: the alias refers to no complete value above it.")
            value, aliases = anchors[event.anchor], aliases + 1
            CONFIG_ALIASES.check(aliases, f"{where}: the number of aliases")
            CONFIG_DEPTH.check(len(stack) - 1 + value.depth, f"{where}: the nesting")
            CONFIG_BYTES.check(sum(outer.size for outer in stack) + value.size, f"{where}: what aliases add")
        else:
            continue
        anchors[value.anchor] = value
        parent = stack[-1]
        if parent.keys is not None and parent.items % 2 == 0 and value.text is not None:
            if value.text in parent.keys:
                raise InvalidArgumentError(f"{where}: the key '{printable(value.text)}' occurs twice.")
            parent.keys.add(value.text)
        parent.items += 1
        parent.size += value.size
        parent.depth = max(parent.depth, value.depth + 1)
