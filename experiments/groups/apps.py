from portal.plugins import PluginConfig


class GroupsConfig(PluginConfig):
    name = "experiments.groups"
    api_version = 1
    page_urls = "experiments.groups.pages"
    api_urls = "experiments.groups.api"

    def ready(self) -> None:
        from experiments.groups import selectors
        from runs.registries import Describer, describers

        describers.register("group", Describer(selectors.describe, position=1))
