"""The plugin contract: a Django app, found by entry point, that fills typed registries when it is ready."""

from collections.abc import Iterator, Mapping
from importlib.metadata import entry_points
from typing import TypeVar

from django.apps import AppConfig
from django.core.exceptions import ImproperlyConfigured

from portal.errors import InvalidArgumentError

API_VERSION = 1

T = TypeVar("T")


class PluginConfig(AppConfig):
    default = False
    api_version: int
    page_urls: str | None = None
    """A module whose `urlpatterns` are served from the site's root."""
    api_urls: str | None = None
    """A module whose `urlpatterns` are served under /api/v1/."""


def installed_plugins() -> list[str]:
    """The entries of INSTALLED_APPS for every installed plugin. A bad one stops the start, by name."""
    found = []
    for entry in sorted(entry_points(group="skerry.plugins"), key=lambda entry: entry.name):
        try:
            config = entry.load()
        except Exception as error:
            raise ImproperlyConfigured(f"The plugin {entry.name!r} cannot be loaded: {error!r}") from error
        if not (isinstance(config, type) and issubclass(config, PluginConfig)):
            raise ImproperlyConfigured(f"The plugin {entry.name!r} is not a PluginConfig.")
        if getattr(config, "api_version", None) != API_VERSION:
            raise ImproperlyConfigured(f"The plugin {entry.name!r} must declare api_version = {API_VERSION}.")
        found.append(f"{config.__module__}.{config.__name__}")
    return found


class Registry(Mapping[str, T]):
    """Named things of one type."""

    def __init__(self, what: str, kind: type[T]) -> None:
        self._what = what
        self._kind = kind
        self._items: dict[str, T] = {}

    def register(self, name: str, item: T) -> None:
        if not isinstance(item, self._kind):
            raise ImproperlyConfigured(f"The {self._what} {name!r} must be a {self._kind.__name__}.")
        if name in self._items:
            raise ImproperlyConfigured(f"Two plugins register the {self._what} {name!r}.")
        self._items[name] = item

    def named(self, name: str) -> T:
        """Look up a name that a user gave."""
        if name not in self._items:
            raise InvalidArgumentError(f"There is no {self._what} {name!r}. Choose from: {', '.join(self)}.")
        return self._items[name]

    def __getitem__(self, name: str) -> T:
        return self._items[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)
