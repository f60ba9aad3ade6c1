import pytest

from runs.models import Run


@pytest.fixture
def run(team, viewer, client):
    """An empty run, with the client signed in as a viewer of its team."""
    client.force_login(viewer)
    return Run.objects.create(team=team, name="A run", backend="from-a-removed-plugin")
