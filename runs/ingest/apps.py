from portal.plugins import PluginConfig


class IngestConfig(PluginConfig):
    name = "runs.ingest"
    api_version = 1
