"""Opt-in: set REAL_MODEL_URL, REAL_MODEL and, if the server wants one, REAL_MODEL_KEY."""

import os

import pytest

pytestmark = [
    pytest.mark.skipif(not os.environ.get("REAL_MODEL_URL"), reason="set REAL_MODEL_URL and REAL_MODEL"),
    pytest.mark.timeout(1800),
]


def test_a_real_servers_replies_become_scored_candidates(portal, tmp_path):
    folder = tmp_path / "real"
    portal.ask("init", folder)
    with (folder / "config.yaml").open("a") as config:
        config.write("\nskerry: {max_tokens: 400, temperature: 0.7}\n")
    where = ["--model", os.environ["REAL_MODEL"], "--base-url", os.environ["REAL_MODEL_URL"]]

    run = portal.ask(
        *("run", folder, *where, "--max-candidates", 12, "--concurrency", 2),
        OPENAI_API_KEY=os.environ.get("REAL_MODEL_KEY", ""),
    )

    proposals = [portal.get(f"runs/{run['id']}/candidates/{number}/") for number in range(1, 13)]
    print(run, *[(proposal["score"], proposal["error"][-80:]) for proposal in proposals], sep="\n")
    assert run["state"] == "completed"
    assert (
        run["completion_tokens"] == sum(proposal["call"]["completion_tokens"] for proposal in proposals) > 0
    )
    assert all(proposal["call"]["reply"] for proposal in proposals)
    assert any(proposal["evaluations"] for proposal in proposals)
