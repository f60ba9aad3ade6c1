from portal.plugins import PluginConfig


class FamouConfig(PluginConfig):
    name = "experiments.famou"
    api_version = 1
    page_urls = "experiments.famou.pages"
    api_urls = "experiments.famou.api"

    def ready(self) -> None:
        from experiments.famou import accounts, alerting, backend, deleting, reading, setup_texts, tabs
        from experiments.famou.models import BACKEND
        from experiments.launchers import launchers
        from portal.registries import MenuItem, Sweep, connection_kinds, menu, sweeps
        from runs.analysis.setups import setups
        from runs.registries import Describer, Starter, backends, describers, starters
        from runs.upkeep.parts import deletion_parts

        backends.register(BACKEND, backend.FAMOU)
        launchers.register(BACKEND, backend.LAUNCHER)
        connection_kinds.register(BACKEND, accounts.CONNECTION_KIND)
        describers.register(BACKEND, Describer(reading.facts))
        setups.register(BACKEND, setup_texts.SETUP)
        sweeps.register(BACKEND, Sweep(backend.sweep))
        menu.register(BACKEND, MenuItem("Famou", "cloud", "famou", 40))
        summary = "Follow and manage an experiment that was started on Famou's website or with famou-ctl."
        starters.register(BACKEND, Starter("Adopt from Famou", summary, "famou", position=200))
        tabs.register()
        alerting.register()
        deletion_parts.register(BACKEND, deleting.PART)
