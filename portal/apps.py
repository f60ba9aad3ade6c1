from django.apps import AppConfig
from django.contrib.admin.apps import AdminConfig


class PortalConfig(AppConfig):
    name = "portal"

    def ready(self) -> None:
        from portal import broker, doctor, housekeeping, leases, navigation
        from portal.registries import Sweep, sweeps

        navigation.register_own_items()
        doctor.register_own_checks()
        housekeeping.register_own_chores()
        sweeps.register("leases", Sweep(leases.drop_expired))
        sweeps.register("broker", Sweep(broker.prune_delivered))


class PortalAdminConfig(AdminConfig):
    default_site = "portal.site.PortalSite"
