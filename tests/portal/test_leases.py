from datetime import timedelta

import pytest
from django.db.models.functions import Now

from portal import leases
from portal.models import Lease

pytestmark = pytest.mark.django_db


def expire():
    Lease.objects.update(expires_at=Now() - timedelta(seconds=1))


def test_a_lease_has_one_holder_until_it_is_released():
    with leases.hold("work") as first, leases.hold("work") as second:
        assert first
        assert second is None

    with leases.hold("work") as third:
        assert third


def test_a_holder_whose_lease_was_taken_over_can_neither_write_nor_release_it():
    stale = leases.acquire("work")
    expire()

    with leases.hold("work") as successor:
        assert successor.pk > stale.pk
        with pytest.raises(leases.LeaseLostError):
            leases.check(stale)
        leases.release(stale)
        assert leases.held_names("w") == {"work"}


def test_the_sweep_drops_only_expired_leases():
    with leases.hold("old"):
        expire()
        with leases.hold("new"):
            leases.drop_expired()
            assert [lease.name for lease in Lease.objects.all()] == ["new"]


def test_a_restart_frees_what_dead_processes_here_held_and_nothing_else():
    with leases.hold("alive"), leases.hold("dead"), leases.hold("elsewhere"):
        Lease.objects.exclude(name="alive").update(pid=2**22 + 1)
        Lease.objects.filter(name="elsewhere").update(host="another")

        leases.drop_orphans()

        assert leases.held_names("") == {"alive", "elsewhere"}
