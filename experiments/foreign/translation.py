"""Carries values from another tool's config to Skerry's keys, and knows which were left behind."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from portal.errors import InvalidArgumentError
from portal.files import printable

T = TypeVar("T")
_KINDS: dict[type, str] = {
    int: "a whole number",
    str: "text",
    bool: "true or false",
    list: "a list",
    dict: "a section of keys",
}


@dataclass(frozen=True)
class Served:
    """A model as the config names it."""

    name: str
    address: str = ""
    key: str = field(default="", repr=False)
    """The key itself, or ${VARIABLE}."""


@dataclass
class Translation:
    document: dict[Any, Any]
    read_file: Callable[[str], str | None]

    options: dict[str, Any] = field(default_factory=dict)
    """Skerry's keys, as `section.key`."""
    sources: dict[str, str] = field(default_factory=dict)
    """The key that each was taken from, to name in an error."""
    contract: dict[str, Any] = field(default_factory=dict)
    models: list[Served] = field(default_factory=list)
    candidates: int | None = None
    prompt: str | None = None
    used: set[str] = field(default_factory=set)

    def peek(self, key: str) -> Any:
        value: Any = self.document
        for part in key.split("."):
            if isinstance(value, list) and part.isdigit():
                value = value[int(part)]
            else:
                value = value.get(part) if isinstance(value, dict) else None
        return value

    def take(self, key: str, kind: type[T]) -> T | None:
        self.used.add(key)
        value = self.peek(key)
        if value is None or type(value) is kind:
            return value
        raise InvalidArgumentError(f"{key} must be {_KINDS[kind]}.")

    def take_count(self, key: str, *, least: int) -> int | None:
        if (count := self.take(key, int)) is not None and count < least:
            raise InvalidArgumentError(f"{key} is {count}. It must be at least {least}.")
        return count

    def take_names(self, key: str) -> list[str]:
        names = self.take(key, list) or []
        if not all(isinstance(name, str) for name in names):
            raise InvalidArgumentError(f"{key} must be a list of names.")
        return names

    def put(self, ours: str, value: Any, source: str) -> None:
        self.used.add(source)
        if value is not None:
            self.options[ours], self.sources[ours] = value, source

    def copy(self, keys: dict[str, str]) -> None:
        for theirs, ours in keys.items():
            self.put(ours, self.peek(theirs), theirs)

    def ignored(self) -> list[str]:
        return [printable(key[:100]) for key in self._unused("", self.document)]

    def _unused(self, prefix: str, section: dict[Any, Any]) -> Iterator[str]:
        for name, value in section.items():
            key = f"{prefix}{name}"
            if key in self.used or value is None:
                continue
            if isinstance(value, dict | list) and any(used.startswith(f"{key}.") for used in self.used):
                yield from self._unused(
                    f"{key}.", value if isinstance(value, dict) else dict(enumerate(value))
                )
            else:
                yield key
