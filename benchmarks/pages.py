"""Pages, API lists and exports, on a site with 10,000 runs. It needs 4 GB of free disk.

Its long runs have 100,000 and 1,000,000 candidates, and in a third, of 100,000, every candidate is a record.
A fourth, of 100,000, is a text search.
A served portal is asked for each address 20 times, and a figure is that of the slowest address of its kind.
The API sends every record in one answer, so for the third run it is asked only three times.
Beside the peer is the first request for a run's overview, from a portal that has shown another run.
"""

from collections.abc import Iterator

from benchmarks import exporting, inside, optuna_peer, watching
from benchmarks.figures import Figure
from benchmarks.served_portal import ServedPortal, serving
from benchmarks.stacks import installation

RUNS, CANDIDATES = 10_000, 1_000_000


def page_and_api(address: str, queries: list[str]) -> list[str]:
    return [f"{prefix}{address}?{query}".rstrip("?") for query in queries for prefix in ("", "/api/v1")]


def of_the_site(runs: int, experiment: int) -> dict[str, list[str]]:
    page, offset = runs // 60 + 1, runs * 9 // 10
    queries = ["", "q=tuning+77", "tag=paper&state=failed&ordering=name"]
    queries.append(f"ordering=-best_score&page={page}&offset={offset}")
    return {
        "Runs": [f"{path}?{query}" for path in ("/runs/run/", "/api/v1/runs/") for query in queries],
        "Home and alerts": [
            *("/", "/api/v1/home/"),
            *page_and_api("/alerts/", ["", "open=on", f"page={page}&offset={offset}"]),
        ],
        "Experiments": [
            *("/experiments/experiment/", "/api/v1/experiments/"),
            *page_and_api(f"/experiments/{experiment}/", [""]),
            *page_and_api(f"/experiments/{experiment}/leaderboard/", ["", f"page={page}"]),
        ],
        "Other lists": [
            *("/fleet/", "/spending/", "/compare/", "/factor-agent/", "/ingest/feed/", "/portal/auditentry/"),
            *(f"/api/v1/{name}/" for name in ("fleet", "spending", "searches", "sources", "groups", "audit")),
        ],
    }


def charts(run: int, size: int, other: int) -> list[str]:
    return [
        *(f"/runs/{run}/{tab}" for tab in ("", "?x=cost", "analysis/", "export/report/")),
        *(f"/api/v1/runs/{run}/{name}/" for name in ("progress", "yields", "failures")),
        *page_and_api(f"/runs/{run}/lineage/", ["", f"at={size // 2}"]),
        *page_and_api(f"/runs/{run}/metrics/", ["x=runtime"]),
        *page_and_api("/compare/", [f"runs={run},{other}"]),
    ]


def details(run: int, size: int) -> list[str]:
    return [
        *(f"/runs/{run}/{tab}" for tab in ("log/", f"log/?page={size // 6000 + 1}", "fork/", "export/")),
        *(f"/api/v1/runs/{run}/{name}" for name in ("", "events/", "results/?top=10", "artifacts/")),
        *page_and_api(f"/runs/{run}/candidates/{size // 2}/", [""]),
        *page_and_api(f"/runs/{run}/winners/", [""]),
    ]


def lists(run: int, size: int) -> list[str]:
    deep = size * 9 // 10
    queries = ["", f"offset={deep}", f"ordering=-score&after={size // 100}"]
    queries.append(f"ordering=-score&offset={size // 2}")  # the furthest from both ends
    queries += ["valid=false", "min_score=1.05&ordering=number", "records=true&ordering=-score"]
    queries += [f"island=3&origin=small-model&edit=repair&after={deep}", "island=3&ordering=-score"]
    return page_and_api(f"/runs/{run}/candidates/", queries)


def searches(run: int, size: int) -> list[str]:
    queries = ["q=weight", f"q={size * 9 // 10}", "q=nowhere", "q=total+weight+6&ordering=-score"]
    return page_and_api(f"/runs/{run}/candidates/", [*queries, "q=syntaxerror&ordering=-score"])


def text_tabs(run: int, size: int) -> list[str]:
    tabs = ("", "search/", "chain/", "diary/", f"diary/?page={size * 9 // 1000 + 1}")
    return [
        *(f"/runs/{run}/{tab}" for tab in tabs),
        *(f"/api/v1/searches/{run}/{name}" for name in ("", "course/", "chain/")),
    ]


def check(portal: ServedPortal, run: int, size: int) -> None:
    """A page that covered only a part of the run would be quick too."""
    found = portal.get(f"/api/v1/runs/{run}/candidates/?q={size - 1}")["results"]
    covered = {portal.get(f"/api/v1/runs/{run}/{name}/")["covered"] for name in ("yields", "metrics")}
    if size - 1 not in [candidate["number"] for candidate in found] or covered != {size}:
        raise RuntimeError(f"The answers about run {run} leave out some of its candidates.")


def measure(stack: str, scale: float) -> Iterator[Figure]:
    runs, tenth = max(10, round(RUNS * scale)), max(100, round(CANDIDATES * scale / 10))
    peer = optuna_peer.first_answer_ms(tenth)
    with installation(stack) as installed:
        ids = inside.call(installed, "benchmarks.large_site:fill", runs, 10 * tenth)
        sizes = {ids["tenth"]: tenth, ids["whole"]: 10 * tenth}
        with serving(installed) as portal:
            watching.sign_in(portal)
            watching.wait_until_quiet(portal)
            watching.milliseconds(portal.api, f"/runs/{ids['other']}/")
            first = watching.milliseconds(portal.api, f"/runs/{ids['tenth']}/")
            label = f"Opening a run of {tenth:,} candidates"
            yield Figure(
                label, first, "ms", peer=optuna_peer.NAME, peer_value=peer, target_ratio=100, is_charted=True
            )
            yield from exporting.figures(portal, installed.folder, sizes)  # first, so that the peak is theirs
            for label, addresses in of_the_site(runs, ids["experiment"]).items():
                yield watching.slowest(portal, f"{runs:,} runs, {label.lower()}", addresses)
            for run, size in sizes.items():
                check(portal, run, size)
                yield watching.slowest(portal, f"{size:,}, charts", charts(run, size, ids["other"]))
                yield watching.slowest(portal, f"{size:,}, details", details(run, size))
                yield watching.slowest(portal, f"{size:,}, lists", lists(run, size))
                yield watching.slowest(portal, f"{size:,}, searches", searches(run, size), watching.SEARCH_MS)
            yield watching.slowest(portal, f"{tenth:,} ideas", text_tabs(ids["text"], tenth))
            drawn = charts(ids["ascent"], tenth, ids["other"])
            whole = [address for address in drawn if address.startswith("/api/")]
            yield watching.slowest(portal, f"{tenth:,} records, pages", set(drawn) - set(whole))
            yield watching.slowest(portal, f"{tenth:,} records, all sent", whole, requests=3)
