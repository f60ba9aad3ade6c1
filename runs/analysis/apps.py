from portal.plugins import PluginConfig


class AnalysisConfig(PluginConfig):
    name = "runs.analysis"
    api_version = 1
    page_urls = "runs.analysis.pages"
    api_urls = "runs.analysis.api"

    def ready(self) -> None:
        from portal.registries import MenuItem, Sweep, menu, sweeps
        from runs.analysis import setups, summarising, tabs

        menu.register("compare", MenuItem("Compare", "compare_arrows", "compare", 12))
        setups.setups.register("first call", setups.FROM_CALLS)
        sweeps.register("summaries", Sweep(summarising.sweep))
        tabs.register()
