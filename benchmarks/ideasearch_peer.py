"""Runs IdeaSearch as its Magnus blueprint does. Started by ideasearch_cost, in the peer's own environment."""

import json
import runpy
import sys
import time
from pathlib import Path

from IdeaSearch import IdeaSearcher


def main(search: dict) -> None:
    evaluate, moments = runpy.run_path(search["evaluator"])["evaluate"], []

    def score(idea: str) -> tuple[float, str]:
        moments.append(time.time())
        result = evaluate(idea)
        return float(result["score"]), result["info"]

    searcher = IdeaSearcher()
    searcher.set_language("en")
    searcher.set_program_name("benchmark")
    searcher.set_database_path("database")
    searcher.set_api_keys_path(search["api_keys"])
    searcher.set_models(search["models"])
    searcher.set_model_temperatures([1.0])
    searcher.set_prologue_section(search["prologue"])
    searcher.set_epilogue_section(search["epilogue"])
    searcher.set_evaluate_func(score)
    searcher.add_initial_ideas(search["seeds"])
    for _ in range(search["islands"]):
        searcher.add_island()
    moments.clear()  # the seeds
    for cycle in range(search["cycles"]):
        if cycle:
            searcher.repopulate_islands()
        searcher.run(search["interactions"])
    Path("moments.json").write_text(json.dumps(moments))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
