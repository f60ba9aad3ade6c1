import tempfile
import zlib

from django.core.files.uploadedfile import SimpleUploadedFile

from runs.ingest import services
from runs.ingest.models import Damage
from tests.access import PRIVATE


def add(world):
    team, admin = world.team, world.site_admin
    world.rows.folders = folders = [tempfile.TemporaryDirectory(PRIVATE) for _ in range(2)]
    root = services.add_root(actor=admin, team=team, path=folders[0].name)
    mirror = services.open_mirror(actor=world.owner, team=team, location=PRIVATE)
    origin = services.add_mirrored_run(actor=world.owner, feed=mirror, path=PRIVATE, format_name="shinka")
    Damage.objects.create(run=origin.run, path=PRIVATE, line=0, message=PRIVATE)

    world.address("(api-)?import.*", pk=root.pk)
    world.address("api-import-sources", pk=mirror.pk)
    world.address("api-source.*", pk=origin.pk)

    def file():
        return SimpleUploadedFile("runs.zip", b"PK")

    parts = f'[{{"path": "a", "size": 2, "checksum": {zlib.crc32(b"PK")}}}]'
    for names, method, data in [
        ("import-new api-import-archives", "post", {"team": team.name, "file": file}),
        ("import-root api-import-roots", "post", {"team": team.name, "path": folders[1].name}),
        ("import-remove", "post", {}),
        ("api-import-detail", "delete", {}),
        ("api-import-mirrors", "post", {"team": team.name, "location": "host:/runs"}),
        ("api-import-sources", "post", {"path": "new", "format": "shinka"}),
        ("api-source-files", "post", {"parts": parts, "content": file}),
        ("api-source-report", "post", {"changed": True}),
    ]:
        for name in names.split():
            world.write(name, method, **data)
