from portal.plugins import PluginConfig


class TrustConfig(PluginConfig):
    name = "fleet.trust"
    api_version = 1
    api_urls = "fleet.trust.api"

    def ready(self) -> None:
        from fleet.trust import reviewing, showing
        from portal.registries import Sweep, sweeps
        from runs.registries import Describer, describers, tabs

        sweeps.register("winners", Sweep(reviewing.sweep))
        describers.register("winners", Describer(showing.facts, position=10))
        tabs.register("winners", showing.TAB)
