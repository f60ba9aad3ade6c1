from datetime import timedelta

import pytest
from django.db.models import F
from django.test import Client
from django.utils import timezone

from experiments import services
from experiments.famou import following, orders
from experiments.famou.models import CloudExperiment, Order
from experiments.folders import Folder
from portal.files import text_file
from portal.services import accounts, connections
from runs.models import Run
from tests.fakes.famou import KEY, Famou

FILES = {
    "config.yaml": "evolve_config:\n  max_iterations: 10\ninitial_program: ./init.py\n"
    "evaluator: evaluator.py\nsystem_message: prompt.md\n",
    "init.py": "x = 1\n",
    "prompt.md": "Make x larger.\n",
    "data/private.csv": "1,2\n",
    "evaluator.py": "import runpy\n\n\ndef evaluate(path):\n    print('a row of private data')\n"
    "    return {'combined_score': runpy.run_path(str(path))['x'] / 3, 'validity': 1}\n",
}


def write_folder(path, **changes):
    for name, text in (FILES | changes).items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text(text)
    return path


@pytest.fixture
def cloud(monkeypatch, tmp_path):
    # Loading the usual certificates for each new client would take longer than most of these tests.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    with Famou() as famou:
        yield famou


@pytest.fixture
def connection(cloud, team, site_admin):
    return connections.create_connection(
        actor=site_admin, team=team, kind="famou", name="Famou", address=cloud.url, key=KEY
    )


class Desk:
    """A member at the REST API, with the workers' steps taken by hand."""

    def __init__(self, user, team, cloud):
        self.user, self.team, self.cloud = user, team, cloud
        token = accounts.create_token(actor=user, name="test")[1]
        self.client = Client(headers={"Authorization": f"Bearer {token}"})
        self.client.force_login(user)

    def get(self, path, **query):
        return self.client.get(f"/api/v1/{path}", query).json()

    def post(self, path, **fields):
        return self.client.post(f"/api/v1/{path}", fields, content_type="application/json").json()

    def save(self, config="", **files):
        texts = FILES | {"config.yaml": FILES["config.yaml"] + config} | files
        folder = Folder.from_files(text_file(*item) for item in texts.items())
        return services.save_folder(actor=self.user, team=self.team, name="Route planner", folder=folder)

    def launch(self, config="", files=None, **options):
        version = self.save(config, **files or {})
        answer = self.post(
            f"experiments/{version.experiment_id}/launch/", **{"backend": "famou", "confirm": True} | options
        )
        self.id = answer.get("id", getattr(self, "id", None))
        return answer

    def started(self, status="RUNNING", **options):
        """Launch, and return the cloud's experiment in this status."""
        self.launch(**options)
        if options.get("evaluator_on") == "here":
            self.client.post(
                f"/api/v1/runs/{self.id}/famou/evaluator/test/",
                {"outcome": {"score": 1 / 3, "valid": True, "ran": True}},
                content_type="application/json",
            )
        self.work()
        self.cloud.only.complete(finds=2) if status == "COMPLETED" else self.cloud.only.move(status)
        self.poll()
        return self.cloud.only

    def act(self, name, **fields):
        return self.post(f"runs/{self.id}/actions/{name}/", **fields)

    def work(self, later=False):
        """Deliver the task for the run's orders. `later` is after the wait for a lost request."""
        orders.still_open().update(due_at=timezone.now())
        if later:
            Order.objects.update(sent_at=F("sent_at") - timedelta(minutes=2))
        orders.carry_out(self.id)

    def poll(self):
        CloudExperiment.objects.filter(due_at__isnull=False).update(due_at=timezone.now())
        following.poll_due()

    @property
    def run(self):
        return self.get(f"runs/{self.id}/")

    @property
    def log(self):
        return "\n".join(Run.objects.get(pk=self.id).events.values_list("message", flat=True))


@pytest.fixture
def desk(member, team, cloud, connection, settings):
    settings.WHITENOISE_AUTOREFRESH = True  # or each test client lists every static file first
    return Desk(member, team, cloud)
