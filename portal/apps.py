from typing import Any

from django.apps import AppConfig
from django.contrib.admin.apps import AdminConfig
from django.db.backends.signals import connection_created


def _turn_off_jit(connection: Any, **signal: Any) -> None:
    """On large tables PostgreSQL would spend 40 ms compiling a query that it answers in 2."""
    if connection.vendor == "postgresql":
        connection.connection.execute("SET jit = off")


class PortalConfig(AppConfig):
    name = "portal"

    def ready(self) -> None:
        from portal import broker, doctor, housekeeping, leases, navigation
        from portal.registries import Sweep, sweeps

        connection_created.connect(_turn_off_jit)
        navigation.register_own_items()
        doctor.register_own_checks()
        housekeeping.register_own_chores()
        sweeps.register("leases", Sweep(leases.drop_expired))
        sweeps.register("broker", Sweep(broker.prune_delivered))


class PortalAdminConfig(AdminConfig):
    default_site = "portal.site.PortalSite"
