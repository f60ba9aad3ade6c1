from portal.plugins import PluginConfig


class RescoringConfig(PluginConfig):
    name = "experiments.rescoring"
    api_version = 1
    page_urls = "experiments.rescoring.pages"
    api_urls = "experiments.rescoring.api"

    def ready(self) -> None:
        from experiments.rescoring import services, tabs
        from portal.registries import Sweep, sweeps

        sweeps.register("re-scorings", Sweep(services.sweep))
        tabs.register()
