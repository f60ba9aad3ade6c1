from portal.plugins import PluginConfig


class AlertsConfig(PluginConfig):
    name = "runs.alerts"
    api_version = 1
    page_urls = "runs.alerts.pages"
    api_urls = "runs.alerts.api"

    def ready(self) -> None:
        from portal.registries import MenuItem, Sweep, menu, sweeps
        from runs.alerts import checking, credits, sending, services, through_apprise, watching
        from runs.alerts.registries import Monitor, monitors, notifiers

        notifiers.register(services.DEFAULT_NOTIFIER, through_apprise.APPRISE)
        monitors.register("stalled", Monitor(watching.stalled))
        monitors.register("low credits", Monitor(credits.low))
        sweeps.register("watch", Sweep(watching.sweep))
        sweeps.register("credits", Sweep(credits.sweep))
        sweeps.register("monitors", Sweep(checking.sweep))
        sweeps.register("deliveries", Sweep(sending.sweep))
        menu.register("alerts", MenuItem("Alerts", "notifications", "alerts", 60))
        menu.register(
            "destinations", MenuItem("Alert destinations", "send", "destinations", 305, "Site", True)
        )
