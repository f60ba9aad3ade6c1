from functools import cache

from experiments.famou import adopting, reading
from experiments.famou.hybrid import lending
from experiments.famou.models import CloudExperiment
from portal.services import connections
from tests.access import KEY, PRIVATE
from tests.fakes.famou import Famou

HYBRID = "{evolve_config: {max_iterations: 10}, cloud_type: hybrid}"


@cache
def loopback():
    """One for all the walks, since a world has no end at which to stop it."""
    cloud = Famou(key=KEY).__enter__()
    cloud.unique_names = False
    return cloud


def add(world):
    cloud, team, owner = loopback(), world.team, world.owner
    connection = connections.create_connection(
        actor=world.site_admin, team=team, kind="famou", name=f"{PRIVATE} cloud", address=cloud.url, key=KEY
    )
    done, unattended, attended, other = (cloud.start_elsewhere(PRIVATE, HYBRID) for _ in range(4))
    done.complete()
    done, unattended, attended = (
        adopting.adopt(actor=owner, team=team, values={"connection": connection.pk, "exp_id": each.id})
        for each in (done, unattended, attended)
    )
    # What a first read would copy from the cloud.
    reading.manifest(done)
    CloudExperiment.objects.update(log_wanted_until=None, log_due_at=None)
    lease = lending.lend(actor=owner, run=attended, host=PRIVATE)["lease"]

    world.address("(api-)?famou.*", pk=connection.pk, connection_id=connection.pk)
    world.address("api-famou-run.*|famou-report|famou-log", pk=done.pk)
    world.address("api-famou-run-(lease|test)", pk=unattended.pk)
    world.address("api-famou-run-(turn|release|trace)", pk=attended.pk)

    world.write("famou-adopt", exp_id=other.id)
    world.write("api-famou-adopt", connection=connection.pk, exp_id=other.id)
    world.write("famou-allowance", evaluation_wait_hours=72)
    world.write("api-famou-allowance", "put", evaluation_wait_hours=72)
    world.write("api-famou-run-lease", host="laptop")
    world.write("api-famou-run-test", outcome={"score": 1, "valid": True})
    world.write("api-famou-run-release", lease=lease)
