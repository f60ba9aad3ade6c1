"""What is tried. Each trial writes an input, and returns the reading of it, which is what runs under caps."""

import gzip
import json
import sys
import tarfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from experiments.config import read_config
from experiments.folders import Folder
from fleet import sandbox
from fleet.sandbox.machine import kernel
from ideasearch.keys_file import read_keys
from portal import limits
from portal.archives import archive_tree
from portal.errors import InvalidArgumentError
from portal.limits import GB, MB
from runs.ingest import tails
from runs.ingest.folders import ArchiveFolder, DiskFolder
from runs.ingest.layouts import Layout
from runs.ingest.pipeline import ARCHIVE_LIMITS
from tests.limits import inputs
from tests.limits.inputs import TASK, TASK_BYTES

RUN = Layout(["run.json"], ["**"])


@dataclass(frozen=True)
class Trial:
    name: str
    prepare: Callable[[Path], Callable[[], object]]
    refusal: str = ""
    """What the error must say. With none, the input must be taken."""
    memory: int = 512 * MB
    cpu_seconds: int = 60


def read_task(folder):
    read_config(folder.files, folder.config_path)
    for file in folder.files.values():
        with file.open() as content:
            assert sum(map(len, iter(partial(content.read, MB), b""))) == file.size


def read_packed_task(path):
    with path.open("rb") as file, Folder.from_archive(file) as folder:
        read_task(folder)


def list_packed_run(path):
    with path.open("rb") as file, archive_tree(file, ARCHIVE_LIMITS) as tree:
        assert RUN.listing(ArchiveFolder(tree))


def task_with(place, changed):
    inputs.write_task(place, changed)
    return lambda: read_task(Folder.from_directory(place))


def task_of_size(place, size):
    inputs.write_sparse(place / "zeros", size - TASK_BYTES)
    return task_with(place, {})


def tar_of(place, parts, read=read_packed_task):
    inputs.write_tar_gz(place / "packed", TASK if read is read_packed_task else {}, parts)
    return partial(read, place / "packed")


def zip_of(place, write, **options):
    write(place / "packed", **options)
    return partial(read_packed_task, place / "packed")


def config_with(place, text):
    return task_with(place, {"config.yaml": TASK["config.yaml"] + text.encode()})


def config_of_size(place, size):
    """As many values as fit, which costs far more than one long one."""
    room = size - len(TASK["config.yaml"]) - len("x: []")
    return config_with(place, f"x: [{'1,' * (room // 2)}]")


def run_of_size(place, size):
    inputs.write_sparse(place / "run.json", size)
    return lambda: RUN.listing(DiskFolder(place))


def document(place, size, *, as_line):
    path, folder = place / "run.json", DiskFolder(place)
    if size > limits.DOCUMENT_BYTES.value:
        inputs.write_sparse(path, size)
    else:
        path.write_text(json.dumps("x" * (size - 3)))
    with path.open("ab") as file:
        file.write(b"\n")

    def follow():
        with folder.open(path.name) as file:
            for chunk in tails.follow(file, folder.stat(path.name), tails.Position(), tails.parse_json):
                for damage in chunk.damage.values():
                    raise InvalidArgumentError(damage)

    return follow if as_line else lambda: tails.parse_json(folder.read(path.name))


def evaluation(place, code, **changed):
    (folder := place / "task").mkdir()
    (folder / "evaluator.py").write_text(f"import time\ndef evaluate(path):\n {code}\n return 1")
    bounds = replace(sandbox.Limits(output_bytes=limits.OUTPUT_BYTES.value), **changed)
    spec = sandbox.Spec(
        folder, "evaluator.py", Path(sys.executable), bounds, sandbox.Grants(), not kernel().lacks, "text"
    )

    def evaluate():
        with sandbox.Slot(spec, place / "slot") as slot:
            outcome = slot.evaluate({"idea.txt": ""}, "idea.txt")
        if not outcome.valid:
            raise InvalidArgumentError(outcome.error)
        if "[Output cut" in outcome.output:
            assert len(outcome.output) < bounds.output_bytes + 100
            raise InvalidArgumentError(outcome.output[-100:])

    return evaluate


def both_sides(name, limit, prepare, *, times=10, refusal="", **caps):
    yield Trial(f"{name}: at the limit", lambda place: prepare(place, limit.value), **caps)
    yield Trial(
        f"{name}: {times:,} times it",
        lambda place: prepare(place, times * limit.value),
        refusal or limit.setting,
        **caps,
    )


def folders():
    size, files, others = limits.FOLDER_BYTES, limits.FOLDER_FILES, len(TASK)
    yield from both_sides("folder bytes, on disk", size, task_of_size, times=100)
    yield from both_sides(
        "folder bytes, tar.gz", size, lambda at, n: tar_of(at, inputs.large_file("zeros", n - TASK_BYTES))
    )
    yield from both_sides(
        "folder bytes, zip", size, lambda at, n: zip_of(at, inputs.write_zip, size=n - TASK_BYTES), times=3
    )
    yield from both_sides(
        "folder files, tar.gz", files, lambda at, n: tar_of(at, inputs.empty_files("data/{}", n - others))
    )
    yield from both_sides(
        "folder files, zip", files, lambda at, n: zip_of(at, inputs.write_zip, count=n - others)
    )


def imports():
    size, files, one = limits.IMPORT_BYTES, limits.IMPORT_FILES, limits.DOCUMENT_BYTES
    yield from both_sides("import bytes, on disk", size, run_of_size)
    yield from both_sides(
        "import bytes, tar.gz",
        size,
        lambda at, n: tar_of(at, inputs.large_file("run.json", n), list_packed_run),
        times=3,
        cpu_seconds=300,
    )
    yield from both_sides(
        "import files, tar.gz",
        files,
        lambda at, n: tar_of(at, inputs.empty_files("{}", n), list_packed_run),
        times=3,
        memory=6 * GB,
        cpu_seconds=600,
    )
    # orjson reserves, but does not touch, twelve times a document's size.
    yield from both_sides("document", one, partial(document, as_line=False), memory=6 * GB)
    yield from both_sides("line", one, partial(document, as_line=True), memory=6 * GB)


def configs():
    size, depth = limits.CONFIG_BYTES, limits.CONFIG_DEPTH
    yield from both_sides("config bytes", size, config_of_size, times=100)
    yield from both_sides(
        "config nesting",
        depth,
        lambda at, n: config_with(at, f"x: {'[' * (n - 1)}{']' * (n - 1)}"),
        times=100,
    )
    yield from both_sides(
        "config aliases", limits.CONFIG_ALIASES, lambda at, n: config_with(at, f"x: [&a 1{',*a' * n}]")
    )
    yield from both_sides("keys bytes", size, lambda at, n: partial(read_keys, "{}".ljust(n), "keys"))
    yield from both_sides(
        "keys nesting", depth, lambda at, n: partial(read_keys, '{"":' * n + "1" + "}" * n, "keys"), times=100
    )
    yield from both_sides(
        "candidate bytes",
        limits.CANDIDATE_BYTES,
        lambda at, n: task_with(at, {"init.py": b"#" * n}),
        times=100,
    )


def evaluations(*, small):
    yield from both_sides(
        "output",
        limits.OUTPUT_BYTES,
        lambda at, n: evaluation(at, f"for _ in range({n // 1024}): print('x' * 1023)"),
        times=100,
        refusal="Output cut",
    )
    usual = sandbox.Limits()
    megabytes, seconds = (100, 0.2) if small else (usual.memory_mb, usual.seconds)
    for name, amount, refusal in [
        ("just under", megabytes - 80, ""),
        ("10 times it", 10 * megabytes, "memory"),
    ]:
        code = f"held = [b'x' * {MB} for _ in range({amount})]"
        prepare = partial(evaluation, code=code, memory_mb=megabytes)
        yield Trial(f"evaluation memory: {name}", prepare, refusal, memory=8 * GB)
    if not small:  # no quick test may depend on the clock
        yield Trial("evaluation time: just under", partial(evaluation, code=f"time.sleep({seconds - 5})"))
    endless = partial(evaluation, code="time.sleep(10**6)", seconds=seconds)
    yield Trial("evaluation time: endless", endless, "timed out")


def bombs(*, small):
    size, files = limits.FOLDER_BYTES.setting, limits.FOLDER_FILES.setting
    laughs = "a0: &a0 lol\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
    merges = "a0: &a0 {x: 1}\n" + "".join(
        f"a{n}: &a{n} {{<<: [*a{n - 1}, *a{n - 1}]}}\n" for n in range(1, 40)
    )
    for name, text in [("aliases that double", laughs), ("merges that double", merges)]:
        yield Trial(f"YAML bomb: {name}", partial(config_with, text=text), "aliases add")

    overlapping = partial(zip_of, write=inputs.write_zip_list, count=1000, size=GB // 2)
    yield Trial("zip bomb: files that share their bytes", overlapping, size)
    listed = partial(zip_of, write=inputs.write_zip_list, count=500_000 if small else 5_000_000)
    yield Trial("zip bomb: nothing but a list of files", listed, files)

    def tar(name, parts, refusal):
        return Trial(f"tar bomb: {name}", lambda place: tar_of(place, parts()), refusal)

    def for_all():
        fields = {str(number): "" for number in range(50_000)}
        return [
            gzip.compress(tarfile.TarInfo.create_pax_global_header(fields)),
            *inputs.empty_files("{}", 5000),
        ]

    def each(**fields):
        """`header` leaves its last block, the member's own, to be replaced."""
        extension = gzip.compress(inputs.header("x", **fields)[:-512])
        kind = tarfile.SYMTYPE if "linkname" in fields else tarfile.REGTYPE
        own = (gzip.compress(inputs.header(f".git/{n}", kind=kind)) for n in range(10 if small else 1000))
        return [part for block in own for part in (extension, block)]

    def holes():
        count, version = MB if small else 100 * MB, {"GNU.sparse.major": "1", "GNU.sparse.minor": "0"}
        start = inputs.header("holes", 4 * count + 512, pax_headers=version) + (b"%d\n" % count).rjust(
            512, b"0"
        )
        return [gzip.compress(start), *[gzip.compress(b"1\n1\n" * MB)] * (count // MB)]

    yield tar("a header for all files", for_all, "impossible size")
    yield tar("a long header for each", lambda: each(pax_headers={"comment": "x" * (MB - 100)}), "")
    yield tar("long links", lambda: each(linkname="x" * (MB - 100)), "impossible size")
    yield tar("a long list of holes", holes, "impossible size")


def every_trial(*, small):
    return [*folders(), *configs(), *bombs(small=small), *imports(), *evaluations(small=small)]
