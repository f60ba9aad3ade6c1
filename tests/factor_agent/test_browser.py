import os
import socket
from datetime import UTC, datetime

from playwright.sync_api import expect

from tests.factor_agent.synthetic.campaign import Campaign, settings
from tests.live import checked, eventually

PATIENCE = 60_000


def follow(portal, folder):
    root = checked(portal.api.post("imports/roots/", json={"path": str(folder)}))
    [source] = eventually(
        lambda: [s for s in portal.get(f"imports/{root['id']}/sources/")["results"] if s["read_at"]]
    )
    return root, {"id": source["run"]}


def test_a_growing_run_updates_its_page_unless_that_is_paused(portal, page, tmp_path):
    campaign = Campaign(
        settings(tmp_path, host=socket.gethostname(), pid=os.getpid(), start=datetime.now(UTC))
    )
    campaign.open(max_rounds=3)
    campaign.play()
    root, run = follow(portal, tmp_path)
    trials = page.locator("#trial-count")

    page.goto(f"/runs/{run['id']}/trials/")
    expect(page.locator("#state")).to_have_text("Running")
    expect(trials).to_have_text("8")

    campaign.play()
    expect(trials).to_have_text("16", timeout=PATIENCE)
    expect(page.locator("#map [data-new=T2-01]")).to_contain_class("fresh")
    assert page.title().startswith("(+")

    page.get_by_role("button", name="Pause updates").click()
    campaign.play()
    campaign.stop()
    portal.run_when(run, lambda now: now["state"] == "completed")
    expect(page.locator("#hold-updates")).to_contain_text("has changed", timeout=PATIENCE)
    expect(trials).to_have_text("16")

    page.get_by_role("button", name="Resume updates").click()
    expect(trials).to_have_text("24", timeout=PATIENCE)
    expect(page.locator("#health")).to_contain_text("Stopped: the round limit", timeout=PATIENCE)
    portal.api.delete(f"imports/{root['id']}/")

    page.locator("#map [data-new=T1-01]").dispatch_event("click")
    expect(page.locator("#ic polyline")).to_have_count(2, timeout=PATIENCE)


def test_unticking_a_factor_takes_it_out_of_the_snippet(portal, page, written):
    [run] = portal.ask("ingest", written())
    page.goto(f"/runs/{run['id']}/factors/selection/")
    expect(page.locator("#snippet")).to_contain_text("idea 1.0 (accepted in round 1)")

    page.get_by_label("Use T1-01").uncheck()

    expect(page.locator("#snippet")).not_to_contain_text("idea 1.0 ", timeout=PATIENCE)
    expect(page.locator("#snippet")).to_contain_text("idea 2.0 (accepted in round 2)")
    assert page.url.endswith("without=T1-01")
