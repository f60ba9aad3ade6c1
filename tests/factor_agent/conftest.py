import json

import pytest

from runs.ingest.pipeline import import_folder
from tests.factor_agent.synthetic.campaign import write_run


@pytest.fixture
def ingest(team, member):
    """Reads the one run in a folder, carrying on from the last call."""

    def read(folder):
        [run] = import_folder(folder, team=team, actor=member)
        return run

    return read


@pytest.fixture
def client(client, viewer):
    client.force_login(viewer)
    return client


@pytest.fixture
def api(client):
    def get(run, path="", **query):
        response = client.get(f"/api/v1/factor-agent/runs/{f'{run.pk}/' if run else ''}{path}", query)
        assert response.status_code == 200, response.content
        return response.json()

    return get


@pytest.fixture
def written(tmp_path):
    def write(scenario="finished", name="first", **options):
        return write_run(tmp_path / name, scenario, **{"rounds": 4, "days": 6, **options})

    return write


def edit_lines(path, change):
    """`change` alters each JSON line in place, and is also given its index."""
    lines = [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]]
    for index, line in enumerate(lines):
        change(index, line)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
