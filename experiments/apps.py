from portal.plugins import PluginConfig


class ExperimentsConfig(PluginConfig):
    name = "experiments"
    api_version = 1
    page_urls = "experiments.pages"
    api_urls = "experiments.api"

    def ready(self) -> None:
        from experiments import kits, on_fleet, selectors, services, setup_texts
        from experiments.launchers import launchers
        from portal.registries import Demo, MenuItem, demos, menu
        from runs.analysis.setups import setups
        from runs.forking import offers
        from runs.registries import Describer, Starter, describers, starters
        from runs.takeaway.winner import KitMaker, kit_makers

        launchers.register("fleet", on_fleet.ON_FLEET)
        describers.register("experiment", Describer(selectors.describe, position=0))
        setups.register("experiment", setup_texts.SETUP)
        offers.register("experiments", selectors.FORK_OFFER)
        demos.register("circle packing", Demo(services.launch_demo))
        menu.register(
            "experiments", MenuItem("Experiments", "science", "admin:experiments_experiment_changelist", 20)
        )
        summary = "Upload a folder with a program and its evaluator, or start from an example."
        starters.register("experiment", Starter("Evolve a program", summary, "experiment-new", position=0))
        kit_makers.register("experiment", KitMaker(kits.make))
