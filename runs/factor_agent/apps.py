from portal.plugins import PluginConfig


class FactorAgentConfig(PluginConfig):
    name = "runs.factor_agent"
    api_version = 1
    page_urls = "runs.factor_agent.pages"
    api_urls = "runs.factor_agent.api"

    def ready(self) -> None:
        from portal.registries import MenuItem, menu
        from runs.factor_agent import tabs
        from runs.factor_agent.reading.reader import FORMAT, READER
        from runs.ingest.contract import readers

        readers.register(FORMAT, READER)
        menu.register(FORMAT, MenuItem("Factor campaigns", "candlestick_chart", "factor-campaigns", 15))
        tabs.register()
