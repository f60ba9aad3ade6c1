from portal.plugins import PluginConfig


class HomeConfig(PluginConfig):
    name = "runs.home"
    api_version = 1
    page_urls = "runs.home.pages"
    api_urls = "runs.home.api"

    def ready(self) -> None:
        from portal.registries import MenuItem, menu

        menu.register("home", MenuItem("Home", "home", "home", 0))
