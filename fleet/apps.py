from portal.plugins import PluginConfig


class FleetConfig(PluginConfig):
    name = "fleet"
    api_version = 1
    page_urls = "fleet.pages"
    api_urls = "fleet.api"

    def ready(self) -> None:
        from fleet import (
            backend,
            deleting,
            evaluating,
            housekeeping,
            jobs,
            labels,
            services,
            serving,
            setup_texts,
            status,
        )
        from fleet.providers import chat, tuner
        from fleet.providers.base import providers
        from fleet.steering import tab
        from portal.doctor import Check, checks
        from portal.housekeeping import Chore, chores
        from portal.registries import MenuItem, Sweep, connection_kinds, menu, sweeps
        from runs.alerts.registries import Monitor, monitors
        from runs.analysis.setups import setups
        from runs.registries import Banner, Describer, backends, banners, describers, tabs

        backends.register(services.BACKEND, backend.FLEET)
        setups.register("fleet", setup_texts.SETUP)
        describers.register("fleet", Describer(backend.describe))
        providers.register(serving.DEFAULT_PROVIDER, chat.CHAT)
        providers.register("tuner", tuner.TUNER)
        connection_kinds.register(chat.KIND, chat.CONNECTION_KIND)
        chores.register("slots", Chore(housekeeping.remove_abandoned_slots))
        chores.register("environments", Chore(housekeeping.remove_unused_environments))
        sweeps.register("searches", Sweep(services.sweep))
        sweeps.register("evaluations", Sweep(jobs.sweep))
        sweeps.register("labels", Sweep(labels.sweep))
        checks.register("labels", Check(labels.check, needs_tables=True))
        checks.register("sandbox", Check(evaluating.check_sandbox))
        tabs.register("steer", tab.TAB)
        menu.register("spending", MenuItem("Spending", "payments", "spending", 105, "Team"))
        menu.register("fleet", MenuItem("Fleet", "dns", "fleet", 190, "Tools"))
        banners.register("workers", Banner("fleet/_waiting.html", status.banner))
        describers.register("workers", Describer(status.facts, position=900))
        monitors.register("evaluation workers", Monitor(status.unevaluated))
        deleting.register()
