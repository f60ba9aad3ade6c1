from portal.plugins import PluginConfig


class RunsConfig(PluginConfig):
    name = "runs"
    api_version = 1
    page_urls = "runs.pages"
    api_urls = "runs.api"

    def ready(self) -> None:
        from portal.registries import FileUsers, MenuItem, Sweep, file_users, menu, sweeps
        from runs import tabs
        from runs.finding import index
        from runs.upkeep import purging

        menu.register("runs", MenuItem("Runs", "trending_up", "admin:runs_run_changelist", 10))
        tabs.register()
        sweeps.register("word index", Sweep(index.sweep))
        sweeps.register("deleted runs", Sweep(purging.sweep))
        file_users.register("artifacts", FileUsers(purging.artifacts_among))
