import io

from django.core.files.uploadedfile import SimpleUploadedFile

from experiments import bundled
from experiments import services as experiments
from experiments.launchers import launchers
from portal.archives import write_tar
from portal.models import ApprovedAddress, AuditEntry
from portal.services import accounts, connections
from runs.recorder import add_artifact
from tests.access import KEY, PRIVATE
from tests.factories import add_candidates


def archive():
    content = io.BytesIO()
    write_tar(bundled.folder("template").files.values(), content)
    return SimpleUploadedFile("new.tar", content.getvalue())


def add(world):
    team, owner, admin = world.team, world.owner, world.site_admin
    address = f"http://127.0.0.1:9/{PRIVATE}"
    connection = connections.create_connection(
        actor=admin, team=team, kind="openai", name=PRIVATE, address=address, key=KEY, model_names=[PRIVATE]
    )
    version = experiments.copy_example(actor=owner, team=team, example="template", name=PRIVATE)
    job = experiments.evaluate(actor=owner, version=version)
    run = experiments.launch(
        actor=owner, version=version, launcher=launchers["fleet"], name=PRIVATE, options={"model": PRIVATE}
    )
    add_candidates(run, [1.0, 2.0], text=PRIVATE)
    add_artifact(run.pk, "report.txt", io.BytesIO(PRIVATE.encode()))
    token, _ = accounts.create_token(actor=admin, name=PRIVATE)
    world.rows.run, world.rows.version, world.rows.connection = run, version, connection

    world.address("sign-in", user_id=owner.pk, token="not-a-token")
    world.address("(api-)?team.*", pk=team.pk)
    world.address("(api-)?connection.*", pk=connection.pk)
    world.address("(api-)?address.*", pk=ApprovedAddress.objects.get(address=address).pk)
    world.address("(api-)?token.*", pk=token.pk)
    world.address("api-audit.*", pk=AuditEntry.objects.filter(team=team).first().pk)
    world.address("admin:.*", object_id=owner.pk, id=owner.pk, app_label="portal", content_type_id=1)
    arguments = {"number": 1, "name": "pause", "tab": "log", "artifact_id": run.artifacts.get().pk}
    world.address("(api-)?run.*|candidate", pk=run.pk, **arguments)
    world.address(
        "(api-)?experiment.*", {"path": "init.py"}, pk=version.experiment_id, number=1, job_id=job.pk
    )

    new_connection = {"team": team.name, "kind": "openai", "name": "new", "key": "k"}
    for names, method, data in [
        ("team-new api-team-list", "post", {"name": "new"}),
        ("team api-team-members", "post", {"username": admin.username, "role": "viewer"}),
        ("connection-new api-connection-list", "post", new_connection),
        ("connection", "post", {"name": "new"}),
        ("api-connection-detail", "patch", {"name": "new"}),
        ("connection-delete address-withdraw token-revoke", "post", {}),
        ("api-connection-detail api-address-detail api-token-detail", "delete", {}),
        ("addresses api-address-list", "post", {"address": "http://127.0.0.1:9/new"}),
        ("run-action api-run-act", "post", {}),
        ("api-experiment-list", "post", {"team": team.name, "file": archive}),
        ("experiment-new api-experiment-from-example", "post", {"team": team.name, "example": "template"}),
        ("experiment-edit api-experiment-file", "post", {"path": "new.py", "text": "new"}),
        ("experiment-grant", "post", {"network": True}),
        ("api-experiment-grant", "put", {"network": True}),
        ("experiment-evaluate api-experiment-evaluations", "post", {}),
        ("experiment-launch", "post", {"model": ":tuner"}),
        ("api-experiment-launch", "post", {"model": "tuner"}),
    ]:
        for name in names.split():
            world.write(name, method, **data)
