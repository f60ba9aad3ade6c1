from portal.plugins import PluginConfig


class IdeaSearchConfig(PluginConfig):
    name = "ideasearch"
    api_version = 1
    page_urls = "ideasearch.pages"
    api_urls = "ideasearch.api"

    def ready(self) -> None:
        from ideasearch import chains, selectors, setup_texts, tabs, upkeep
        from ideasearch.database import reader, rounds
        from ideasearch.magnus import backend, scoring, station
        from portal.registries import MenuItem, Sweep, connection_kinds, menu, sweeps
        from runs.analysis.setups import setups
        from runs.forking import offers
        from runs.ingest.contract import readers
        from runs.registries import Describer, Starter, backends, describers, starters

        backends.register(backend.BACKEND, backend.MAGNUS)
        connection_kinds.register(station.KIND, station.CONNECTION_KIND)
        readers.register(reader.FORMAT, reader.READER)
        describers.register("text search", Describer(selectors.describe, position=0))
        describers.register("station job", Describer(backend.describe))
        setups.register("text search", setup_texts.SETUP)
        sweeps.register("station jobs", Sweep(backend.sweep))
        sweeps.register("blueprint evaluations", Sweep(scoring.sweep))
        sweeps.register("chains", Sweep(chains.sweep))
        sweeps.register("rounds of text searches", Sweep(rounds.sweep))
        offers.register("text searches", selectors.FORK_OFFER)
        tabs.register()
        menu.register("text search", MenuItem("Text search", "lightbulb", "search-new", 25))
        summary = "Evolve a formula, a prompt or any other text, on your own workers or a Magnus station."
        starters.register("text search", Starter("Search for a text", summary, "search-new", position=10))
        upkeep.register()
