"""The memory's versions, and the configs and files that a campaign ran with."""

from datetime import datetime
from difflib import SequenceMatcher

from pydantic import BaseModel

from portal.highlighting import MOST_LINES_TO_MATCH
from runs.factor_agent.formats import Zoo
from runs.factor_agent.models import Campaign, DocumentKind


class LineChange(BaseModel):
    change: str
    line: str


class Version(BaseModel):
    text: str
    changes: list[LineChange] | None
    """Against the version before. Null for the first."""

    @property
    def unchanged(self) -> bool:
        return self.changes is not None and all(line.change == "kept" for line in self.changes)


class MemoryVersion(Version):
    round: int
    """The round after which it was written."""


class ConfigCopy(Version):
    opening: int
    opened_at: datetime | None


class SnapshotFile(BaseModel):
    name: str
    text: str | None
    """Null if the snapshot lists the file but does not hold it."""


class RunFiles(BaseModel):
    configs: list[ConfigCopy]
    snapshot: list[SnapshotFile]
    zoo: Zoo | None


def line_changes(before: str | None, after: str) -> list[LineChange] | None:
    if before is None:
        return None
    old, new = before.splitlines(), after.splitlines()
    blocks = [("replace", 0, len(old), 0, len(new))]
    if max(len(old), len(new)) <= MOST_LINES_TO_MATCH:
        blocks = list(SequenceMatcher(None, old, new, autojunk=False).get_opcodes())
    changes = []
    for tag, old_start, old_end, new_start, new_end in blocks:
        if tag != "equal":
            changes += [LineChange(change="removed", line=line) for line in old[old_start:old_end]]
        change = "kept" if tag == "equal" else "added"
        changes += [LineChange(change=change, line=line) for line in new[new_start:new_end]]
    return changes


class Memory:
    """The versions, newest first. Only those of the slice that is asked for are compared."""

    def __init__(self, campaign: Campaign) -> None:
        self._documents = campaign.documents.filter(kind=DocumentKind.MEMORY).order_by("-number")

    def __len__(self) -> int:
        return self._documents.count()

    def __getitem__(self, part: slice) -> list[MemoryVersion]:
        found = list(self._documents.values_list("number", "text")[part.start : part.stop + 1])
        texts = [text.rstrip("\n") for _, text in found]
        return [
            MemoryVersion(round=number - 1, text=text, changes=line_changes(before, text))
            for (number, _), text, before in zip(found, texts, [*texts[1:], None], strict=False)
        ][: part.stop - part.start]


def run_files(campaign: Campaign) -> RunFiles:
    documents = campaign.documents.order_by("number")
    opened = {number: version.opened_at for number, version in enumerate(campaign.snapshot.versions, 1)}
    configs: list[ConfigCopy] = []
    for number, text in documents.filter(kind=DocumentKind.CONFIG).values_list("number", "text"):
        changes = line_changes(configs[-1].text if configs else None, text)
        configs.append(ConfigCopy(opening=number, opened_at=opened.get(number), text=text, changes=changes))
    copies = dict(documents.filter(kind=DocumentKind.SNAPSHOT).values_list("path", "text"))
    zoo = documents.filter(kind=DocumentKind.ZOO).first()
    return RunFiles(
        configs=configs[::-1],
        snapshot=[
            SnapshotFile(name=name, text=copies.get(f"snapshot/{name}")) for name in campaign.snapshot.files
        ],
        zoo=Zoo.model_validate_json(zoo.text) if zoo else None,
    )
