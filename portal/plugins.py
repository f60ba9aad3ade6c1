"""The plugin contract: a Django app, found by entry point, that fills typed registries when it is ready."""

import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from operator import attrgetter
from typing import Any, TypeVar

from django.apps import AppConfig, apps
from django.core.exceptions import ImproperlyConfigured
from django.utils.module_loading import module_has_submodule

from portal.errors import InvalidArgumentError

API_VERSION = 1

T = TypeVar("T")

_names: dict[type, str] = {}
_starting: list[str] = []


class BrokenPluginError(InvalidArgumentError, ImproperlyConfigured):
    remedy = "Mend the plugin, or uninstall it."


@contextmanager
def blaming(plugin: str, failure: str) -> Iterator[None]:
    """Whatever goes wrong inside is reported under the plugin's name, with the line at fault."""
    _starting.append(plugin)
    try:
        yield
    except BrokenPluginError:
        raise
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
        where = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
        raise BrokenPluginError(f"The plugin {plugin!r} {failure}: {error!r}{where}") from error
    finally:
        _starting.pop()


class PluginConfig(AppConfig):
    default = False
    api_version: int
    page_urls: str | None = None
    """A module whose `urlpatterns` are served from the site's root."""
    api_urls: str | None = None
    """A module whose `urlpatterns` are served under /api/v1/."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.plugin_name = _names.get(type(self), self.name)
        # Django calls these two itself.
        vars(self)["import_models"] = blaming(self.plugin_name, "has broken models")(self.import_models)
        vars(self)["ready"] = blaming(self.plugin_name, "failed in ready()")(self.ready)


def installed_plugins() -> list[str]:
    """The entries of INSTALLED_APPS for every installed plugin. A bad one stops the start, by name."""
    found = []
    for entry in sorted(entry_points(group="skerry.plugins"), key=_own_first):
        with blaming(entry.name, "cannot be loaded"):
            config = entry.load()
        if not (isinstance(config, type) and issubclass(config, PluginConfig)):
            raise BrokenPluginError(f"The plugin {entry.name!r} is not a PluginConfig.")
        if getattr(config, "api_version", None) != API_VERSION:
            raise BrokenPluginError(f"The plugin {entry.name!r} must declare api_version = {API_VERSION}.")
        with blaming(entry.name, "names no app that can be loaded"):
            import_module(config.name)
        _names[config] = entry.name
        found.append(f"{config.__module__}.{config.__name__}")
    return found


def _own_first(entry: EntryPoint) -> tuple[bool, str]:
    """So that others can build on Skerry's own, and are the ones blamed for a clash with them."""
    return (not entry.dist or entry.dist.name != "skerry", entry.name)


def check_plugins() -> None:
    """Load now what Django and Celery would load later, so that it is the start that fails, and by name."""
    from django.urls import URLResolver, include, path, reverse

    from portal.registries import menu

    for config in apps.get_app_configs():
        if isinstance(config, PluginConfig):
            with blaming(config.plugin_name, "has broken URLs"):
                for module in filter(None, (config.page_urls, config.api_urls)):
                    resolver = path("", include(module))
                    assert isinstance(resolver, URLResolver)
                    resolver.reverse_dict  # noqa: B018 (reads every pattern)
            with blaming(config.plugin_name, "has broken tasks"):
                if module_has_submodule(config.module, "tasks"):
                    import_module(f"{config.name}.tasks")
    for name, item in menu.items():  # one that leads nowhere would break every page
        with blaming(menu.owners[name], f"has a broken menu item {name!r}"):
            reverse(item.url_name)


class Registry(Mapping[str, T]):
    """Named things of one type."""

    def __init__(self, what: str, kind: type[T]) -> None:
        self._what = what
        self._kind = kind
        self._items: dict[str, T] = {}
        self.owners: dict[str, str] = {}

    def register(self, name: str, item: T) -> None:
        if not isinstance(item, self._kind):
            raise ImproperlyConfigured(f"The {self._what} {name!r} must be a {self._kind.__name__}.")
        if name in self._items:
            raise ImproperlyConfigured(
                f"Two plugins register the {self._what} {name!r}; the first is {self.owners[name]!r}."
            )
        self._items[name] = item
        self.owners[name] = _starting[-1] if _starting else "portal"

    def named(self, name: str) -> T:
        """Look up a name that a user gave."""
        if name not in self._items:
            raise InvalidArgumentError(f"There is no {self._what} {name!r}. Choose from: {', '.join(self)}.")
        return self._items[name]

    def by_position(self) -> dict[str, T]:
        """For things that have a `position`. Of equals, the first to be registered leads."""
        position = attrgetter("position")
        return dict(sorted(self._items.items(), key=lambda named: position(named[1])))

    def __getitem__(self, name: str) -> T:
        return self._items[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)
