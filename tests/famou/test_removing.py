"""Deleting a Famou run from Skerry."""

from experiments.famou.models import CloudExperiment
from runs.models import Run
from runs.upkeep import purging


def remove(desk, **query):
    return desk.client.delete(f"/api/v1/runs/{desk.id}/", query_params=query)


def test_a_running_experiment_must_be_cancelled_unless_it_is_out_of_reach(desk, connection):
    desk.started()
    assert "Cancel it first" in remove(desk, confirm="true").json()["msg"]

    connection.delete()

    assert "may go on spending" in remove(desk).json()["preview"]["warnings"][0]
    assert remove(desk, confirm="true").status_code == 204
    assert CloudExperiment.objects.get().due_at is None


def test_an_order_on_its_way_is_awaited(desk):
    desk.started("COMPLETED")
    CloudExperiment.objects.get().orders.create(kind="delete")

    assert "waiting for Famou to delete" in remove(desk, confirm="true").json()["msg"]


def test_a_finished_experiment_stays_on_famou_and_can_be_adopted_again(desk, connection):
    desk.started("COMPLETED")
    exp_id = CloudExperiment.objects.get().exp_id

    assert "stays on Famou" in remove(desk).json()["preview"]["warnings"][0]
    remove(desk, confirm="true")
    adopted = desk.post("famou/adopt/", exp_id=exp_id, connection=connection.pk)
    purging.purge()

    assert adopted["id"] != desk.id
    assert Run.objects.get().state == "completed"
