from portal.plugins import PluginConfig


class RunsConfig(PluginConfig):
    name = "runs"
    api_version = 1
    page_urls = "runs.pages"
    api_urls = "runs.api"

    def ready(self) -> None:
        from portal.registries import MenuItem, menu
        from runs import tabs

        menu.register("runs", MenuItem("Runs", "trending_up", "admin:runs_run_changelist", 10))
        tabs.register()
