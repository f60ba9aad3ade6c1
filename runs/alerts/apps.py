from portal.plugins import PluginConfig


class AlertsConfig(PluginConfig):
    name = "runs.alerts"
    api_version = 1
