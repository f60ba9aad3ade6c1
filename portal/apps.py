from typing import Any

from django.apps import AppConfig
from django.contrib.admin.apps import AdminConfig
from django.db.backends.signals import connection_created

_POSTGRESQL_SESSION = """
-- On large tables it would spend 40 ms compiling a query that it answers in 2.
SET jit = off;
-- For portal.plans. It would otherwise go on planning whichever statements it thinks might gain by it.
SET plan_cache_mode = force_generic_plan;
-- Several times as fast as the default on programs and prompts, where the server was built with it.
SELECT set_config(name, 'lz4', false) FROM pg_settings
WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals);
"""


def _tune_session(connection: Any, **signal: Any) -> None:
    if connection.vendor == "postgresql":
        connection.connection.execute(_POSTGRESQL_SESSION, prepare=False)


class PortalConfig(AppConfig):
    name = "portal"

    def ready(self) -> None:
        from portal import broker, doctor, housekeeping, leases, navigation
        from portal.registries import Sweep, sweeps

        connection_created.connect(_tune_session)
        navigation.register_own_items()
        doctor.register_own_checks()
        housekeeping.register_own_chores()
        sweeps.register("leases", Sweep(leases.drop_expired))
        sweeps.register("broker", Sweep(broker.prune_delivered))


class PortalAdminConfig(AdminConfig):
    default_site = "portal.site.PortalSite"
