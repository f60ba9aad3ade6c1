from portal.plugins import PluginConfig


class IngestConfig(PluginConfig):
    name = "runs.ingest"
    api_version = 1
    page_urls = "runs.ingest.pages"
    api_urls = "runs.ingest.api"

    def ready(self) -> None:
        from portal.registries import MenuItem, Sweep, large_uploads, menu, sweeps
        from runs.ingest import dismissing, draining, status
        from runs.ingest.contract import readers
        from runs.ingest.pipeline import ARCHIVE_LIMITS
        from runs.readers import openevolve, shinka
        from runs.registries import Starter, starters

        readers.register("openevolve", openevolve.READER)
        readers.register("shinka", shinka.READER)
        sweeps.register("imports", Sweep(draining.sweep))
        menu.register("imports", MenuItem("Imports", "move_to_inbox", "admin:ingest_feed_changelist", 40))
        description = "Bring in what another search tool wrote: upload it, or follow it while it runs."
        starters.register("import", Starter("Import runs", description, "import-new", position=200))
        large_uploads.register("import-new", ARCHIVE_LIMITS)
        large_uploads.register("api-import-archives", ARCHIVE_LIMITS)
        status.register()
        dismissing.register()
