"""This process's warm sandboxes, kept between tasks: starting one costs an import and a folder copy."""

import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings

from fleet import sandbox
from fleet.housekeeping import remove_abandoned_slots
from fleet.models import Evaluator, Grant
from fleet.trust.holdout import withhold
from portal import blobs
from portal.files import decode_text
from portal.housekeeping import cache_folder
from portal.limits import OUTPUT_BYTES

MOST_WARM = 4
IDLE_SECONDS = 120


class Slots:
    def __init__(self) -> None:
        self._warm: dict[tuple[int, sandbox.Grants, bool], sandbox.Slot] = {}
        self._grants: dict[int, sandbox.Grants] = {}
        self._lock = threading.RLock()
        self._idle_timer: threading.Timer | None = None

    @contextmanager
    def in_use(self) -> Iterator[None]:
        with self._lock:
            if self._idle_timer:
                self._idle_timer.cancel()
            self._grants.clear()  # so that a withdrawn grant stops applying
            try:
                yield
            finally:
                self._idle_timer = threading.Timer(IDLE_SECONDS, self.close)
                self._idle_timer.daemon = True
                self._idle_timer.start()

    def for_evaluator(self, evaluator_id: int, *, holdout: bool = False) -> sandbox.Slot:
        if evaluator_id not in self._grants:
            grant = Grant.objects.get(pk__in=Evaluator.objects.filter(pk=evaluator_id).values("grant"))
            self._grants[evaluator_id] = sandbox.Grants(grant.network, grant.gpu, tuple(grant.read_paths))
        key = (evaluator_id, self._grants[evaluator_id], holdout)
        self._warm[key] = self._warm.pop(key) if key in self._warm else _new_slot(*key)
        if len(self._warm) > MOST_WARM:
            self._warm.pop(next(iter(self._warm))).close()
        return self._warm[key]

    def close(self) -> None:
        with self._lock:
            while self._warm:
                self._warm.popitem()[1].close()


class _Slot(sandbox.Slot):
    """Keeps its untouched copy of the experiment beside its root, so that closing it frees both."""

    def close(self) -> None:
        super().close()
        shutil.rmtree(self.root.parent, ignore_errors=True)


def _new_slot(evaluator_id: int, grants: sandbox.Grants, holdout: bool) -> sandbox.Slot:
    evaluator = Evaluator.objects.get(pk=evaluator_id)
    files = blobs.as_files(evaluator.files)
    requirements = None
    if listed := files.get("requirements.txt"):
        with listed.open() as content:
            requirements = decode_text(content.read(), listed.path)
    contract = sandbox.Contract(**evaluator.contract)
    python = sandbox.python_for(requirements, cache_folder("environments"), contract.packages)
    remove_abandoned_slots()
    place = Path(tempfile.mkdtemp(prefix=f"{os.getpid()}-", dir=cache_folder("slots")))
    folder, root = place / "experiment", place / "slot"
    try:
        folder.mkdir()
        root.mkdir()
        blobs.write_folder(
            evaluator.files if holdout else withhold(evaluator.files, evaluator.holdout), folder
        )
    except BaseException:
        shutil.rmtree(place, ignore_errors=True)
        raise
    spec = sandbox.Spec(
        folder=folder,
        evaluator=evaluator.holdout if holdout else evaluator.entry,
        python=python,
        limits=sandbox.Limits(**evaluator.limits, output_bytes=OUTPUT_BYTES.value),
        grants=grants,
        confined=settings.SANDBOX,
        takes="text" if evaluator.takes_text else "path",
        hidden=settings.PRIVATE_FOLDERS,
        contract=contract,
    )
    return _Slot(spec, root)
