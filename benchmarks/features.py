"""How long a user waits to upload, compare, fork, chain, delete, back up and restore.

Each is done once, cold, through the page's own requests, the API and the command, which includes its start.
Small is a run of 100 candidates or a folder of 1 MB. Large is a run of 30,000 or a folder of 500 MB in 5,000
files of very different sizes, half of them text. No two uploads share a data file. The peers do the least
that the same bytes need: copying and hashing for an upload, an uncompressed tar for a backup.
"""

import json
import random
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import httpx

from benchmarks import inside
from benchmarks.figures import Figure
from benchmarks.served_portal import SKERRY, ServedPortal, serving
from benchmarks.stacks import Installation, installation
from benchmarks.watching import sign_in
from portal.limits import MB

WAYS = ("page", "API", "command")
TEXT_SEARCH = {
    "prologue": "Raise it.",
    "epilogue": "Reply with one text.",
    "models": "tuner",
    "islands": 1,
    "cycles": 1,
    "interactions": 10,
}
EVALUATOR = "import re\ndef evaluate(idea):\n    return sum(map(float, re.findall(r'\\d+\\.\\d+', idea)))\n"


def seconds_of(act: Callable[..., object], *arguments: Any, **options: Any) -> float:
    began = time.perf_counter()
    act(*arguments, **options)
    return time.perf_counter() - began


def each_way(label: str, *acts: Callable[[], object]) -> Iterator[Figure]:
    for way, act in zip(WAYS, acts, strict=True):
        yield Figure(f"{label}: {way}", 1000 * seconds_of(act), "ms")


def shell(script: str, folder: Path) -> None:
    subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script], cwd=folder, check=True, stdout=subprocess.DEVNULL
    )


def post(portal: ServedPortal, path: str, **request: Any) -> Any:
    return portal.api.post(f"/api/v1/{path}", **request).raise_for_status().json()


def open_page(portal: ServedPortal, path: str) -> httpx.Response:
    return portal.api.get(path).raise_for_status()


def submit(portal: ServedPortal, path: str, **fields: Any) -> None:
    """Open a form, send it, and open the page that it leads to."""
    hidden = re.findall(r'name="(csrfmiddlewaretoken|confirm)" value="(\w+)"', open_page(portal, path).text)
    sent = portal.api.post(path, data=dict(hidden) | fields)
    if not sent.is_redirect:
        raise RuntimeError(f"{path} refused its form:\n{sent.text}")
    portal.api.get(sent.headers["Location"], follow_redirects=True).raise_for_status()


def let_runs_end(portal: ServedPortal) -> None:
    for run in portal.rows("/api/v1/runs/"):
        portal.wait_until_completed(run["id"])


def on_runs(portal: ServedPortal, scratch: Path, runs: list[int], size: str) -> Iterator[Figure]:
    listed, first = ",".join(map(str, runs)), runs[0]
    yield from each_way(
        f"Compare three runs of {size}",
        lambda: open_page(portal, f"/compare/?runs={listed}"),
        lambda: portal.get(f"/api/v1/compare/?runs={listed}"),
        lambda: portal.command("compare", *map(str, runs)),
    )

    portal.command("init", task := scratch / f"task-{first}")
    experiment = post(portal, "experiments/from-example/", json={"example": "template", "name": size})
    experiment, fork = experiment["experiment"], {"model": "tuner", "max_candidates": 1, "start_from": first}

    def fork_by_page() -> None:
        open_page(portal, f"/runs/{first}/fork/")
        submit(portal, f"/experiments/{experiment}/launch/?start_from={first}", **fork | {"model": ":tuner"})

    (task / "evaluator.py").write_text(evaluator := "def evaluate(path):\n    return {'combined_score': 1}\n")
    post(portal, f"experiments/{experiment}/file/", json={"path": "evaluator.py", "text": evaluator})
    yield from each_way(
        f"Fork a run of {size}",
        fork_by_page,
        lambda: post(portal, f"experiments/{experiment}/launch/", json=fork),
        lambda: portal.command(
            "run", task, "--model=tuner", "--max-candidates=1", f"--start-from={first}", "--no-wait"
        ),
    )
    let_runs_end(portal)

    (task / "score.py").write_text(EVALUATOR)
    search = TEXT_SEARCH | {"from_run": first, "evaluator": EVALUATOR}
    flags = [f"--{name}={value}" for name, value in TEXT_SEARCH.items()]
    yield from each_way(
        f"Chain a round to a run of {size}",
        lambda: submit(portal, f"/searches/new/?from_run={first}", **search),
        lambda: post(portal, "searches/", json=search),
        lambda: portal.command(
            "search", *flags, f"--from-run={first}", "--evaluator", task / "score.py", "--no-wait"
        ),
    )
    let_runs_end(portal)
    last = portal.get("/api/v1/searches/")["results"][0]["id"]
    yield from each_way(
        "Show that chain",
        lambda: open_page(portal, f"/runs/{last}/chain/"),
        lambda: portal.get(f"/api/v1/searches/{last}/chain/"),
        lambda: portal.command("search", "chain", str(last)),
    )


def automatic_chain(portal: ServedPortal) -> Figure:
    began = time.perf_counter()
    wanted = TEXT_SEARCH | {
        "initial_ideas": "1.5",
        "evaluator": EVALUATOR,
        "rounds": 3,
        "seed": 1,
        "concurrency": 1,
    }
    path = f"/api/v1/searches/{post(portal, 'searches/', json=wanted)['id']}/chain/"
    while (chain := portal.get(path))["goes_on"] or chain["rounds"][-1]["state"] in ("queued", "running"):
        time.sleep(0.1)
    if [each["state"] for each in chain["rounds"]] != ["completed"] * 3:
        raise RuntimeError(f"The chain did not run its three rounds: {chain}")
    return Figure("An automatic chain of three rounds of 10, to its end", time.perf_counter() - began, "s")


def deletions(installed: Installation, portal: ServedPortal, runs: list[int], size: str) -> Iterator[Figure]:
    began = time.perf_counter()
    yield from each_way(
        f"Delete a run of {size}",
        lambda: submit(portal, f"/runs/delete/?runs={runs[0]}"),
        lambda: portal.api.delete(f"/api/v1/runs/{runs[1]}/?confirm=true").raise_for_status(),
        lambda: portal.command("delete", str(runs[2]), "--yes"),
    )
    inside.call(installed, "benchmarks.features_inside:await_purge")
    yield Figure("Until a worker has removed the rows of all three", time.perf_counter() - began, "s")


def write_data(folder: Path, megabytes: int, seed: int) -> None:
    pick = random.Random(f"{megabytes} {seed}")
    weights = [pick.lognormvariate(0, 2.5) for _ in range(10 * megabytes)]
    unit, noise = megabytes * MB / sum(weights), pick.randbytes(MB)
    text = "".join(f"{row},{pick.gauss():.5f},{pick.choice(WAYS)}\n" for row in range(50_000)).encode()
    for number, weight in enumerate(weights):
        size, block = int(weight * unit), (noise, text)[number % 2]
        (path := folder / f"data/{number % 50}/{number}").parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            pick.randbytes(8).hex().encode() + block * (size // len(block)) + block[: size % len(block)]
        )


def uploads(portal: ServedPortal, scratch: Path, megabytes: int) -> Iterator[Figure]:
    folder, packed, label = scratch / "upload", scratch / "packed", f"Upload {megabytes} MB"
    portal.command("init", folder)
    write_data(folder, megabytes, seed=0)
    plain = seconds_of(shell, "cp -r upload copy; find copy -type f -exec sha256sum {} +", scratch)
    shutil.rmtree(scratch / "copy")

    def beside_peer(way: str, seconds: float) -> Figure:
        return Figure(
            f"{label}: {way}", 1000 * seconds, "ms", peer="cp and sha256sum", peer_value=1000 * plain
        )

    def send(**fields: str) -> None:
        with packed.open("rb") as file:
            version = post(portal, "experiments/", data=fields, files={"file": file})
        if len(version["files"]) != len(paths):
            raise RuntimeError(f"{len(version['files'])} of {len(paths)} files arrived.")
        if fields:
            open_page(portal, version["url"])

    paths = [path for path in folder.rglob("*") if path.is_file()]
    listing = json.dumps([[str(path.relative_to(scratch)), path.stat().st_size] for path in paths])
    began = time.perf_counter()
    with packed.open("wb") as file:  # as the page's script does
        wanted = post(portal, "experiments/wanted/", data={"listing": listing})["wanted"]
        file.writelines(paths[index].read_bytes() for index in wanted)
    send(listing=listing)
    yield beside_peer("page", time.perf_counter() - began)

    write_data(folder, megabytes, seed=1)
    shell("tar -cf packed upload", scratch)
    yield beside_peer("API", seconds_of(send))

    write_data(folder, megabytes, seed=2)
    for way in ("command", "command, unchanged"):
        yield beside_peer(way, seconds_of(portal.command, "run", folder, "--model=tuner", "--dry-run"))
    shutil.rmtree(folder)
    packed.unlink()


def backup_and_restore(portal: ServedPortal, stack: str, what: str, *, with_peer: bool) -> Iterator[Figure]:
    with installation(stack) as fresh:
        file, began = fresh.folder / "backup.zip", time.perf_counter()
        saved = portal.command("backup", file)
        saving = time.perf_counter() - began
        restore: list[str | Path] = [SKERRY, "restore", file]
        restoring = seconds_of(
            subprocess.run, restore, env=fresh.environment, check=True, capture_output=True
        )
        file.unlink()
        peers = (
            f"tar -cf files.tar -C '{portal.environment['SKERRY_HOME']}' files; sync files.tar",
            "tar -xf files.tar",
        )
        size = f"{what}: {saved['rows']:,} rows, {saved['files']:,} files"
        for verb, seconds, peer in zip(("Back up", "Restore"), (saving, restoring), peers, strict=True):
            plain = seconds_of(shell, peer, fresh.folder) if with_peer else None
            yield Figure(f"{verb} {size}", seconds, "s", peer="tar", peer_value=plain)


def measure(stack: str, scale: float) -> Iterator[Figure]:
    with installation(stack) as installed, serving(installed) as portal:
        scratch = installed.folder
        sign_in(portal)
        for count in (100, max(200, round(30_000 * scale))):
            runs = inside.call(installed, "benchmarks.features_inside:three_runs", count)
            yield from on_runs(portal, scratch, runs, f"{count:,}")
            yield from backup_and_restore(portal, stack, "those runs", with_peer=False)
            yield from deletions(installed, portal, runs, f"{count:,}")
        yield automatic_chain(portal)
        yield from uploads(portal, scratch, 1)
        large = uploads(portal, scratch, max(2, round(500 * scale)))
        yield next(large)
        yield from backup_and_restore(portal, stack, "that upload", with_peer=True)
        yield from large
