"""Large inputs, written without holding them in memory."""

import gzip
import struct
import tarfile
import zipfile

from portal.limits import MB

TASK = {
    "config.yaml": b"evolve_config: {max_iterations: 5}\ninitial_program: init.py\n"
    b"system_message: prompt.md\n",
    "init.py": b"X = 1\n",
    "prompt.md": b"Raise X.",
    "evaluator.py": b"def evaluate(path): ...\n",
}
TASK_BYTES = sum(map(len, TASK.values()))


def write_task(folder, changed=()):
    for name, content in (TASK | dict(changed)).items():
        (folder / name).write_bytes(content)


def write_sparse(path, size):
    with path.open("wb") as file:
        file.truncate(size)


def header(name, size=0, kind=tarfile.REGTYPE, **fields):
    member = tarfile.TarInfo(name)
    member.size, member.type = size, kind
    for field, value in fields.items():
        setattr(member, field, value)
    return member.tobuf()


def entry(name, content, **fields):
    return header(name, len(content), **fields) + content + bytes(-len(content) % 512)


def zeros(size):
    """Gzip members may follow one another, so a gigabyte need not be compressed."""
    return [gzip.compress(bytes(MB))] * (size // MB) + [gzip.compress(bytes(size % MB + -size % 512))]


def write_tar_gz(path, files, packed_parts):
    with path.open("wb") as file:
        file.write(gzip.compress(b"".join(entry(name, content) for name, content in files.items())))
        file.writelines(packed_parts)
        file.write(gzip.compress(bytes(1024)))


def large_file(name, size):
    return [gzip.compress(header(name, size)), *zeros(size)]


def empty_files(pattern, count):
    blank = header(pattern.format(0))
    for start in range(0, count, 10_000):
        blocks = bytearray()
        for number in range(start, min(start + 10_000, count)):
            block = (
                pattern.format(number).encode().ljust(100, b"\0") + blank[100:148] + b" " * 8 + blank[156:]
            )
            blocks += block[:148] + b"%06o\0 " % sum(block) + block[156:]
        yield gzip.compress(blocks, 1)


def write_zip(path, size=0, count=0):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in (TASK | {f"data/{number}": b"" for number in range(count)}).items():
            archive.writestr(name, content)
        if size:
            with archive.open("zeros", "w", force_zip64=True) as member:
                for start in range(0, size, MB):
                    member.write(bytes(min(MB, size - start)))


def write_zip_list(path, count, size=0):
    """Nothing but a list of files, each of which claims the same bytes and this size."""
    record = struct.Struct("<4s6H3L5H2L")
    with path.open("wb") as file:
        start = file.write(b"PK\x03\x04".ljust(30, b"\0"))
        for name in (b"%d" % number for number in range(count)):
            name = name if file.tell() > start else b"config.yaml"
            file.write(
                record.pack(b"PK\x01\x02", 20, 20, 0, 8, 0, 33, 0, 0, size, len(name), *[0] * 6) + name
            )
        file.write(struct.pack("<4s4H2LH", b"PK\x05\x06", 0, 0, 1, 1, file.tell() - start, start, 0))
