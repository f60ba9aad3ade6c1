"""The files that are read whole: the snapshot, the state, configs, memory, IC series and reports."""

import hashlib
import re
from collections.abc import Callable
from pathlib import PurePosixPath

from pydantic import BaseModel

from portal.files import decode_text
from runs.factor_agent import formats
from runs.factor_agent.models import Campaign, Document, DocumentKind
from runs.factor_agent.reading.text import json_text
from runs.ingest.contract import Entry, Reading, insert, parse_json

Parser = Callable[[bytes], str]
NUMBERED = {DocumentKind.IC, DocumentKind.MEMORY, DocumentKind.TRIAL_GRAPH, DocumentKind.CONFIG}


def _plain(data: bytes) -> str:
    return decode_text(data, "The file")


def _checked(model: type[BaseModel]) -> Parser:
    def parse(data: bytes) -> str:
        model.model_validate_json(text := json_text(data))
        return text

    return parse


EACH_ROUND: dict[str, tuple[DocumentKind, Parser]] = {
    "ic/round_*.json": (DocumentKind.IC, _checked(formats.RoundIC)),
    "memory/round_*.md": (DocumentKind.MEMORY, _plain),
    "trial_graph/round_*.json": (DocumentKind.TRIAL_GRAPH, _checked(formats.TrialGraph)),
}
_FEW: dict[str, tuple[DocumentKind, Parser]] = {
    "config/open-*.yaml": (DocumentKind.CONFIG, _plain),
    "snapshot/**": (DocumentKind.SNAPSHOT, _plain),
    "zoo.json": (DocumentKind.ZOO, _checked(formats.Zoo)),
    "holdout.lock": (DocumentKind.HOLDOUT_LOCK, _checked(formats.HoldoutLock)),
}


def read_state(reading: Reading, campaign: Campaign) -> None:
    for batch in reading.changed("snapshot.json", _checked(formats.Snapshot)):
        firsts = [
            it for _, text in batch.files for it in formats.Snapshot.model_validate_json(text).versions[:1]
        ]
        reading.identify([first.opened_at.isoformat() for first in firsts if first.opened_at])
        with reading.commit(batch) as store:
            for _, text in batch.files:
                campaign.snapshot_text, campaign.snapshot = text, formats.Snapshot.model_validate_json(text)
                for first in campaign.snapshot.versions[:1]:
                    store.run.created_at = first.opened_at or store.run.created_at
                campaign.save()
    for batch in reading.changed("state.json", _checked(formats.State)):
        with reading.commit(batch):
            for entry, text in batch.files:
                state = formats.State.model_validate_json(text)
                campaign.rounds, campaign.settled_calls = state.rounds, state.calls
                campaign.claimed_stop = state.stop and state.stop.model_dump()
                campaign.state_written = entry.modified_at
                campaign.save()
                _keep(campaign, DocumentKind.STATE, [(entry, text)])


def read_the_rest(reading: Reading, campaign: Campaign) -> None:
    for pattern, (kind, parse) in _FEW.items():
        _read(reading, campaign, pattern, kind, parse)
    _read_reports(reading, campaign)
    # There can be thousands of these. One that is new shows in its folder, and only the newest are rewritten.
    signs: dict[str, str | None] = reading.recall("round files", {})
    if signs and signs == _stamps(reading, list(signs)):
        return
    signs = _stamps(reading, ["state.json", *(pattern.partition("/")[0] for pattern in EACH_ROUND)])
    for pattern, (kind, parse) in EACH_ROUND.items():
        signs |= {entry.path: entry.stamp for entry in reading.folder.glob(pattern)[-2:]}
        _read(reading, campaign, pattern, kind, parse)
        damaged = campaign.run.damage.filter(path__startswith=pattern.partition("*")[0])
        signs |= _stamps(reading, list(damaged.values_list("path", flat=True)[:100]))
    with reading.commit():
        reading.remember("round files", signs)


def _stamps(reading: Reading, paths: list[str]) -> dict[str, str | None]:
    return {path: entry.stamp if (entry := reading.folder.stat(path)) else None for path in paths}


def _read(reading: Reading, campaign: Campaign, pattern: str, kind: DocumentKind, parse: Parser) -> None:
    """factor-agent deletes none of these, so one that is gone was lost, and what was read of it stays."""
    for batch in reading.changed(pattern, parse):
        with reading.commit(batch):
            campaign.documents.filter(kind=kind, path__in=batch.damage).delete()
            _keep(campaign, kind, batch.files)


def _keep(campaign: Campaign, kind: DocumentKind, files: list[tuple[Entry, str]]) -> None:
    campaign.documents.filter(kind=kind, path__in=[entry.path for entry, _ in files]).delete()
    rows = []
    for entry, text in files:
        numbered = re.fullmatch(r"\w+/(?:round_|open-)([0-9]{1,9})\.\w+", entry.path)
        if numbered or kind not in NUMBERED:
            rows.append((campaign.pk, kind.value, int(numbered[1]) if numbered else 0, entry.path, text))
    insert(Document, ("campaign", "kind", "number", "path", "text"), rows)


def _parse_report(data: bytes) -> tuple[str, formats.AcceptanceReport] | None:
    content = parse_json(json_text(data))
    if not (isinstance(content, dict) and "difference" in content):
        return None
    return hashlib.sha256(data).hexdigest(), formats.AcceptanceReport.model_validate(content)


def _read_reports(reading: Reading, campaign: Campaign) -> None:
    for batch in reading.changed("acceptance/*.json", _parse_report):
        with reading.commit(batch):
            campaign.reports.filter(name__in=[PurePosixPath(path).stem for path in batch.stamps]).update(
                current=False
            )
            for entry, found in batch.files:
                if not found:
                    continue
                digest, report = found
                values = {
                    "current": True,
                    "written": entry.modified_at,
                    "content": report.model_dump(mode="json", exclude={"accepted"}),
                    "factors": list(report.accepted),
                    "factor_count": len(report.accepted),
                }
                campaign.reports.update_or_create(
                    defaults=values, name=PurePosixPath(entry.path).stem, digest=digest
                )
