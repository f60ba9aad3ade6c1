import io
import threading
import time

import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import Storage, default_storage

from portal import blobs
from portal.archives import archive_tree
from portal.errors import InvalidArgumentError
from portal.files import Incoming
from portal.trees import list_files
from tests.portal.test_archives import LIMITS, tar_of

pytestmark = pytest.mark.django_db


class Distant(Storage):
    """Not on disk. A transfer waits until the others of its `meeting` are under way."""

    def __init__(self):
        self.held, self.meeting = {}, threading.Barrier(1)

    def exists(self, name):
        return name in self.held

    def delete(self, name):
        del self.held[name]

    def get_available_name(self, name, max_length=None):
        return name

    def _save(self, name, content):
        self.meeting.wait(30)
        self.held[name] = b"".join(content.chunks())
        return name

    def _open(self, name, mode):
        self.meeting.wait(30)
        if name not in self.held:
            raise FileNotFoundError(name)
        return ContentFile(self.held[name])


@pytest.fixture(autouse=True, params=["disk", "distant"])
def storage(request, settings, tmp_path):
    on_disk = {"BACKEND": "portal.blobs.AtomicFileStorage", "OPTIONS": {"location": tmp_path / "files"}}
    chosen = on_disk if request.param == "disk" else {"BACKEND": f"{__name__}.Distant"}
    settings.STORAGES = {**settings.STORAGES, "default": chosen}


def given(path):
    return {path: Incoming(path, 3, False, lambda: io.BytesIO(b"1,2"))}


@pytest.fixture
def lost(storage):
    manifest = blobs.store(given("data.csv"))
    default_storage.delete(blobs.name_of(manifest["data.csv"]["digest"]))
    return manifest


def test_a_damaged_file_is_never_given_to_an_evaluator(tmp_path):
    manifest = blobs.store(given("data.csv"))
    default_storage.save(blobs.name_of(manifest["data.csv"]["digest"]), ContentFile(b"1,3"))

    with pytest.raises(InvalidArgumentError, match=r"data\.csv is damaged"):
        blobs.write_folder(manifest, tmp_path)


def test_a_lost_file_is_named_and_does_not_pass_for_stored(lost, tmp_path):
    with pytest.raises(InvalidArgumentError, match=r"data\.csv is missing") as refusal:
        blobs.store(blobs.as_files(lost))
    with pytest.raises(InvalidArgumentError, match=r"data\.csv is missing"):
        blobs.write_folder(lost, tmp_path)

    assert refusal.value.as_document()["lost"]


def test_a_lost_file_is_restored_by_its_content_under_any_name(lost, tmp_path):
    blobs.store(given("copy.csv") | blobs.as_files(lost))

    blobs.write_folder(lost, tmp_path)
    assert (tmp_path / "data.csv").read_bytes() == b"1,2"


@pytest.mark.parametrize("storage", ["distant"], indirect=True)
def test_an_archives_files_travel_several_at_once_and_arrive_whole(tmp_path):
    class Slow(io.BytesIO):
        def read(self, size):
            time.sleep(0.001)  # time for another thread to seek
            return super().read(size)

    default_storage.meeting = threading.Barrier(4)
    files = {f"data/{number}": bytes([number]) * 600 for number in range(16)}

    with archive_tree(Slow(tar_of(*files.items())), LIMITS) as root:
        manifest = blobs.store({file.path: file for file in list_files(root, LIMITS).files})
    blobs.write_folder(manifest, tmp_path)

    assert {path: (tmp_path / path).read_bytes() for path in files} == files
