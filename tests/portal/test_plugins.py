from importlib.metadata import EntryPoint

import pytest
from django.core.exceptions import ImproperlyConfigured

from portal import plugins
from portal.errors import InvalidArgumentError


class FromTheFuture(plugins.PluginConfig):
    api_version = 2


@pytest.mark.parametrize(
    ("target", "reason"),
    [
        ("no_such_module:Config", "cannot be loaded.*no_such_module"),
        ("json:loads", "is not a PluginConfig"),
        (f"{__name__}:FromTheFuture", "must declare api_version"),
    ],
)
def test_a_broken_plugin_stops_the_start_by_name(monkeypatch, target, reason):
    monkeypatch.setattr(plugins, "entry_points", lambda group: [EntryPoint("odd", target, group)])

    with pytest.raises(ImproperlyConfigured, match=f"'odd' {reason}"):
        plugins.installed_plugins()


def test_a_registry_refuses_a_second_name_or_a_wrong_type_and_lists_the_choices():
    registry = plugins.Registry("number", int)
    registry.register("one", 1)

    with pytest.raises(ImproperlyConfigured, match="Two plugins"):
        registry.register("one", 2)
    with pytest.raises(ImproperlyConfigured, match="must be a int"):
        registry.register("two", "2")
    with pytest.raises(InvalidArgumentError, match="Choose from: one"):
        registry.named("two")
