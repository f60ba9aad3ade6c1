from portal.plugins import PluginConfig


class HillClimbConfig(PluginConfig):
    name = "skerry_hill_climb"
    api_version = 1
    page_urls = "skerry_hill_climb.pages"
    api_urls = "skerry_hill_climb.api"

    def ready(self) -> None:
        # These import models, which is possible only now.
        from portal.registries import Sweep, sweeps
        from runs.ingest.contract import readers
        from runs.registries import Starter, backends, starters, tabs
        from skerry_hill_climb import backend, reader, tab

        backends.register(backend.NAME, backend.BACKEND)
        sweeps.register(backend.NAME, Sweep(backend.sweep))
        starters.register(backend.NAME, Starter("Climb a hill", "Find a peak in random steps.", "climb-new"))
        readers.register("climb-log", reader.READER)
        tabs.register("gains", tab.GAINS)
