import gzip
import io
import os
import random
import stat
import struct
import tarfile
import tracemalloc
import zipfile
import zlib
from tarfile import CHRTYPE, DIRTYPE, LNKTYPE, SYMTYPE

import pytest
from hypothesis import given
from hypothesis import strategies as st

from portal import archives
from portal.archives import archive_tree, write_tar
from portal.errors import InvalidArgumentError
from portal.limits import FOLDER_BYTES, FOLDER_FILES, GB, IMPORT_BYTES, IMPORT_FILES
from portal.trees import Limits, directory_tree, list_files
from tests.limits import inputs

LIMITS = Limits(FOLDER_BYTES, FOLDER_FILES)
IMPORT_LIMITS = Limits(IMPORT_BYTES, IMPORT_FILES)


def tar_of(*entries):
    """Each entry is (name, content) or (name, type, link target)."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as tar:
        for name, *rest in entries:
            member = tarfile.TarInfo(name)
            if len(rest) == 2:
                member.type, member.linkname = rest
                tar.addfile(member)
            else:
                member.size = len(rest[0])
                tar.addfile(member, io.BytesIO(rest[0]))
    return buffer.getvalue()


def zip_of(*entries):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries:
            archive.writestr(name, content)
    return buffer.getvalue()


def zip_with_raw_name(raw, system, extra=b""):
    member = zipfile.ZipInfo("#" * len(raw))
    member.create_system, member.extra = system, extra
    return zip_of((member, b"x")).replace(b"#" * len(raw), raw)


def contents(root):
    result = {}
    for file in list_files(root, LIMITS).files:
        with file.open() as content:
            result[file.path] = content.read()
    return result


def unpack(data):
    with archive_tree(io.BytesIO(data), LIMITS) as root:
        return contents(root)


def test_a_written_tar_keeps_names_contents_and_the_executable_bit(tmp_path):
    (tmp_path / "数据").mkdir()
    (tmp_path / "数据/a").write_bytes(b"a")
    (tmp_path / "run").touch(0o755)
    write_tar(list_files(directory_tree(tmp_path), LIMITS).files, buffer := io.BytesIO())

    with archive_tree(buffer, LIMITS) as root:
        assert contents(root) == {"run": b"", "数据/a": b"a"}
        assert [file.executable for file in list_files(root, LIMITS).files] == [True, False]


def test_links_inside_a_tar_are_followed():
    data = tar_of(
        ("./", DIRTYPE, ""),
        ("./d/a", b"a"),
        ("./hard", LNKTYPE, "./d/a"),
        ("./e/folder", SYMTYPE, "../d"),
        ("./soft", SYMTYPE, "e/folder/a"),
    )
    assert unpack(gzip.compress(data)) == dict.fromkeys(["d/a", "hard", "e/folder/a", "soft"], b"a")


def test_a_link_inside_a_zip_is_followed():
    link = zipfile.ZipInfo("b")
    link.external_attr = stat.S_IFLNK << 16
    assert unpack(zip_of(("a", b"text"), (link, b"a"))) == {"a": b"text", "b": b"text"}


def test_an_absolute_link_on_disk_that_stays_inside_is_followed(tmp_path):
    (tmp_path / "a").write_bytes(b"a")
    (tmp_path / "b").symlink_to(tmp_path / "a")
    assert contents(directory_tree(tmp_path)) == {"a": b"a", "b": b"a"}


@pytest.mark.parametrize(
    ("target", "cause"), [("..", "outside"), ("x", "loop"), (".", "loop"), ("gone", "does not exist")]
)
def test_a_bad_link_is_refused_alike_on_disk_and_in_a_tar(tmp_path, target, cause):
    (tmp_path / "x").symlink_to(target)
    with pytest.raises(InvalidArgumentError, match=f"'x' is a link.*{cause}"):
        contents(directory_tree(tmp_path))
    with pytest.raises(InvalidArgumentError, match=f"'x' is a link.*{cause}"):
        unpack(tar_of(("x", SYMTYPE, target)))


def test_a_pipe_on_disk_is_refused(tmp_path):
    os.mkfifo(tmp_path / "x")
    with pytest.raises(InvalidArgumentError, match="'x' is a device, pipe"):
        contents(directory_tree(tmp_path))


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([("../x", b"")], "'../x' leaves"),
        ([("/x", b"")], "'/x' is absolute"),
        ([("x", SYMTYPE, "/y")], "'x'.*outside"),
        ([("x", LNKTYPE, "../y")], "'x'.*outside"),
        ([("x", CHRTYPE, "")], "'x' is a device"),
        ([("é", b""), ("e\u0301", b"")], "occurs twice"),
        ([("x", b""), ("x/y", b"")], "'x' is both"),
        ([("x/y", b""), ("x", b"")], "'x' is both"),
        ([("a/b", SYMTYPE, "../c"), ("c/d", SYMTYPE, "../a")], "loop"),
    ],
)
def test_a_bad_entry_is_refused_by_name(entries, message):
    with pytest.raises(InvalidArgumentError, match=message):
        unpack(tar_of(*entries))


def test_an_encrypted_zip_is_refused():
    data = bytearray(zip_of(("x", b"x")))
    data[data.index(b"PK\x01\x02") + 8] |= 1
    with pytest.raises(InvalidArgumentError, match="'x' is encrypted"):
        unpack(data)


def test_a_zip_whose_damage_hides_a_file_is_refused():
    data = bytearray(zip_of(("a", b"a"), ("b", b"b")))
    data[data.index(b"PK\x01\x02") + 32] = 200  # the length of the first entry's comment
    with pytest.raises(InvalidArgumentError, match="damaged"):
        unpack(data)


def test_a_tar_cut_between_two_files_is_refused():
    with pytest.raises(InvalidArgumentError, match="cut short"):
        unpack(tar_of(("a", b"a"), ("b", b"b"))[:1024])


@given(st.booleans(), st.integers(0, 999), st.integers(1, 255))
def test_a_changed_byte_is_never_a_crash_or_changed_content(zipped, position, change):
    entries = [("a", b"first" * 9), ("d/b", b"second")]
    if zipped:
        data = bytearray(zip_of(*((zipfile.ZipInfo(name), content) for name, content in entries)))
    else:
        data = bytearray(gzip.compress(tar_of(*entries), mtime=0))
    data[position % len(data)] ^= change
    try:
        files = unpack(data)
    except InvalidArgumentError:
        return
    assert files == dict(entries)


def test_a_zip_name_from_macos_is_read():
    assert unpack(zip_with_raw_name("数据e\u0301".encode(), system=3)) == {"数据é": b"x"}


def test_a_windows_code_page_is_not_guessed():
    with pytest.raises(InvalidArgumentError, match="zips made on Windows"):
        unpack(zip_with_raw_name("目录".encode("gbk"), system=0))  # these bytes are also valid UTF-8


def test_a_windows_name_with_a_unicode_twin_is_read():
    raw = "目录".encode("gbk")
    extra = struct.pack("<HHBL", 0x7075, 11, 1, zlib.crc32(raw)) + "目录".encode()
    assert unpack(zip_with_raw_name(raw, system=0, extra=extra)) == {"目录": b"x"}


def test_a_huge_member_is_refused_from_its_header_alone():
    member = tarfile.TarInfo("zeros")
    member.size = 2 * GB
    with pytest.raises(InvalidArgumentError, match="SKERRY_MAX_FOLDER_BYTES"):
        unpack(gzip.compress(member.tobuf()))


def test_links_that_multiply_folders_are_refused():
    links = [(f"{n}/{side}", SYMTYPE, f"../{n + 1}") for n in range(30) for side in "ab"]
    with pytest.raises(InvalidArgumentError, match="SKERRY_MAX_FOLDER_FILES"):
        unpack(tar_of(*links, ("30/x", b"")))


def test_a_tar_gz_is_read_once_whatever_the_order():
    class Counting(io.BytesIO):
        total = 0

        def read(self, size=-1):
            self.total += len(data := super().read(size))
            return data

    entries = [(f"{n:02}", random.Random(n).randbytes(20_000)) for n in reversed(range(50))]
    file = Counting(data := gzip.compress(tar_of(*entries)))
    with archive_tree(file, LIMITS) as root:
        assert contents(root) == dict(entries)
    assert file.total < 1.1 * len(data)


def empty_files(count):
    return io.BytesIO(b"".join([*inputs.empty_files("{}", count), gzip.compress(bytes(1024))]))


def test_a_tar_with_far_too_many_files_is_refused_before_most_are_parsed(monkeypatch):
    monkeypatch.setenv(IMPORT_FILES.setting, "50")
    parse, parsed = tarfile.TarFile.next, []
    monkeypatch.setattr(tarfile.TarFile, "next", lambda tar: parsed.append(None) or parse(tar))

    with (
        pytest.raises(InvalidArgumentError, match=IMPORT_FILES.setting),
        archive_tree(empty_files(103_000), IMPORT_LIMITS),
    ):
        pass

    assert len(parsed) < 11_000


def test_the_size_of_an_archive_buys_it_at_most_a_million_spare_entries():
    IMPORT_LIMITS.check_entries(3_000_000)
    with pytest.raises(InvalidArgumentError, match=IMPORT_FILES.setting):
        IMPORT_LIMITS.check_entries(3_000_001, packed_bytes=20 * GB)


def test_a_zip_that_states_too_many_files_is_refused_before_its_list_is_read():
    end = struct.pack("<4sQ2H2L4Q", b"PK\x06\x06", 44, 45, 45, 0, 0, 6_000_000, 6_000_000, 0, 0)
    end += struct.pack("<4sLQL", b"PK\x06\x07", 0, 0, 1) + b"PK\x05\x06" + bytes(18)
    with pytest.raises(InvalidArgumentError, match=FOLDER_FILES.setting):
        unpack(end)


def test_a_tars_file_takes_little_memory():
    file = io.BytesIO(gzip.decompress(empty_files(3000).read()))
    tracemalloc.start()
    try:
        with archive_tree(file, LIMITS) as root:
            held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()

    assert len(root.children) == 3000
    assert held < 3000 * 800


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_counting_ahead_counts_only_members_and_changes_no_content(monkeypatch, pack):
    counts, inner = [], tar_of(*((str(number), b"") for number in range(20)))
    monkeypatch.setattr(archives, "_COUNT_AHEAD_AT", 1)
    monkeypatch.setattr(Limits, "check_entries", lambda _, count, packed_bytes=0: counts.append(count))
    files = {"first": b"1", "数据" * 30: b"2" * 513, "inner.tar": inner, "empty": b""}
    # A file of 8 GB or more has its size only in an extended header.
    large = inputs.header("large.tar", pax_headers={"size": str(len(inner))}) + inner
    data = b"".join(inputs.entry(*each) for each in files.items()) + large + bytes(1024)

    assert unpack(pack(data)) == files | {"large.tar": inner}
    assert (counts[0], max(counts)) == (4, 5)


def test_a_sparse_file_is_read_with_its_holes():
    fields = {"GNU.sparse.map": "4,2", "GNU.sparse.size": "8"}
    data = inputs.entry("holes", b"ab", pax_headers=fields) + bytes(1024)
    assert unpack(data) == {"holes": b"\0\0\0\0ab\0\0"}
