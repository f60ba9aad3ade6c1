"""The order in which tests run."""

import collections

import pytest

SHARED_PORTAL = pytest.StashKey()
WITHOUT_A_PORTAL = pytest.StashKey()
PORTALS = {"portal", "fresh_portal", "empty_portal"}


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    """Files that start whole portals go first, so that no process is left with one at the end."""
    yield
    weights = collections.defaultdict(int)
    for item in items:
        weight = 2 if item.get_closest_marker("timeout") else bool(PORTALS & {*item.fixturenames})
        weights[item.path] = max(weights[item.path], weight)
    items.sort(key=lambda item: (-weights[item.path], item.path))
    for item in items:
        item.stash[WITHOUT_A_PORTAL] = not weights[item.path]


def pytest_runtest_setup(item):
    """No later file uses the shared portal, and even idle it would slow them."""
    if item.stash[WITHOUT_A_PORTAL] and (portal := item.config.stash.get(SHARED_PORTAL, None)):
        del item.config.stash[SHARED_PORTAL]
        portal.close()
