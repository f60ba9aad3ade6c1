from runs.alerts import services
from runs.alerts.models import Balance, Destination, Kind
from runs.alerts.raising import raise_alert
from tests.access import KEY, PRIVATE


def add(world):
    fields = {"address": f"json://127.0.0.1:9/{KEY}", "team": world.team.name, "kinds": [], "notifier": ""}
    destination = services.save_destination(
        actor=world.site_admin, destination=Destination(), name=PRIVATE, **fields
    )
    Destination.objects.update(failures=1, error=PRIVATE)
    alert = raise_alert(Kind.STALLED, world.rows.run, PRIVATE)
    for connection in world.team.connections.all():
        Balance.objects.create(connection=connection, left=1, error=PRIVATE)

    world.address("(api-)?alert.*", pk=alert.pk)
    world.address("(api-)?destination.*", pk=destination.pk)
    for names, method, data in [
        ("alert-dismiss api-alert-dismiss destination-delete", "post", {}),
        ("destination-new destination api-destination-list", "post", {**fields, "name": "Another"}),
        ("api-destination-detail", "patch", {"name": "Another"}),
        ("api-destination-detail", "delete", {}),
    ]:
        for name in names.split():
            world.write(name, method, **data)
