"""llm_log/: a file for each answered call. A resume moves those of a dropped round aside."""

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

from django.db.models import Max

from runs.factor_agent import formats
from runs.factor_agent.models import CallFile, Campaign
from runs.factor_agent.reading.text import json_text
from runs.ingest.contract import Batch, Entry, Folder, FoundCall, Reading, Store, insert

LIVE, DROPPED = "llm_log/", "llm_log/dropped/"
PATTERNS = [f"{folder}[0-9]*-*.json" for folder in (LIVE, DROPPED)]
_NAME = re.compile(r"([0-9]{1,9})-(.*)\.json")


class ProviderFacts(NamedTuple):
    cache_hits: int | None
    reasoning: int | None
    truncated: bool | None
    thoughts: str


def provider_facts(raw: Any) -> ProviderFacts:
    """What only the provider's own response tells, in Anthropic's, OpenAI's or DeepSeek's shape."""
    response = None
    with suppress(ValueError, TypeError):
        response = json.loads(raw)

    def first(kind: type, *paths: str) -> Any:
        return next((found for path in paths if isinstance(found := _at(response, path), kind)), None)

    def count(*paths: str) -> int | None:
        found = first(int, *(f"usage.{path}" for path in paths))
        return int(found) if found is not None and 0 <= found < 2**31 else None

    ending = first(str, "stop_reason", "choices.0.finish_reason")
    thoughts = first(str, "choices.0.message.reasoning_content", "choices.0.message.reasoning")
    if not first(dict, "choices.0"):
        blocks = [
            _at(block, "thinking")
            for block in first(list, "content") or []
            if _at(block, "type") == "thinking"
        ]
        thoughts = "\n\n".join(block for block in blocks if isinstance(block, str))
    return ProviderFacts(
        count("cache_read_input_tokens", "prompt_tokens_details.cached_tokens", "prompt_cache_hit_tokens"),
        count("completion_tokens_details.reasoning_tokens"),
        None if ending is None else ending in ("max_tokens", "length"),
        thoughts or "",
    )


def _at(value: Any, path: str) -> Any:
    with suppress(LookupError, TypeError):
        for step in path.split("."):
            value = value[0 if step == "0" else step]
        return value
    return None


def _parse(data: bytes) -> tuple[formats.CallLog, ProviderFacts]:
    log = formats.CallLog.model_validate_json(json_text(data))
    return log, provider_facts(log.reply.raw)


def read(reading: Reading, campaign: Campaign) -> None:
    now = _Mark(_era(reading, campaign), campaign.settled_calls, campaign.settled_calls)
    before = _Mark(*reading.recall("call files", ("", 0, 0)))
    newest = None
    if before.era == now.era and before.first_settled < before.settled <= now.settled:
        newest = _files_after(reading.folder, campaign, before.settled)
    for pattern, among in zip(PATTERNS, (newest, None), strict=True):
        for batch in reading.changed(pattern, _parse, never_rewritten=True, among=among):
            names = {path.rpartition("/")[2] for path in batch.removed}
            names |= {entry.name for entry, _ in batch.files if entry.path.startswith(DROPPED)}
            # A file that is gone and has no twin was lost rather than moved, so what was read of it stays.
            moved = [
                LIVE + name
                for name in names
                if reading.folder.stat(DROPPED + name) and not reading.folder.stat(LIVE + name)
            ]
            with reading.commit(batch) as store:
                if gone := [*moved, *batch.damage]:
                    store.remove_calls(gone)
                if gone or batch.files:
                    _write(store, campaign, batch)
    if before.era == now.era:
        now = now._replace(first_settled=before.first_settled)
    if now != before:
        with reading.commit():
            reading.remember("call files", now)


class _Mark(NamedTuple):
    """While one opening is seen to go from round to round, its settled files stay as they are."""

    era: str
    first_settled: int
    settled: int


def _era(reading: Reading, campaign: Campaign) -> str:
    """Changes at a resume, which uses numbers again, and when the campaign ends."""
    dropped = reading.folder.stat(DROPPED.rstrip("/"))
    signs = len(campaign.snapshot.versions), campaign.pulse.openings, dropped and dropped.stamp
    return str((*signs, campaign.stop))


def _files_after(folder: Folder, campaign: Campaign, settled: int) -> list[Entry] | None:
    """Found by their names, which run without gaps. None if anything says that there may be others."""
    found: list[Entry] = []
    while True:
        names = (f"{LIVE}{settled + len(found) + 1:06}-{role}.json" for role in formats.ROLES)
        if not (entry := next(filter(None, map(folder.stat, names)), None)):
            break
        found.append(entry)
    beyond = campaign.calls.filter(number__gt=settled + len(found), dropped=False).exists()
    whole = campaign.callfiles.filter(dropped=False, number__lte=settled).count() == settled
    return found if campaign.pulse.opening and whole and not beyond else None


def _write(store: Store, campaign: Campaign, batch: Batch[tuple[formats.CallLog, ProviderFacts]]) -> None:
    calls, rows = [], []
    for entry, (log, facts) in batch.files:
        if not (name := _NAME.fullmatch(entry.name)):
            continue
        usage, model, at = log.reply.usage or formats.Usage(), log.request.model or "", entry.modified_at
        tokens = usage.input_tokens, usage.output_tokens
        texts = log.request.prompt or "", log.reply.text or ""
        calls.append(FoundCall(entry.path, model, "", *texts, *tokens, created_at=at))
        place = entry.path.startswith(DROPPED), int(name[1]), entry.name
        rows.append((campaign.pk, *place, log.request.role or name[2], model, at, *tokens, *facts))
    ids = store.put_calls(calls)
    CallFile.objects.filter(call__in=ids.values()).delete()
    columns = ("campaign", "dropped", "number", "name", "role", "model", "written", "input", "output")
    linked = [(ids[call.key], *row) for call, row in zip(calls, rows, strict=True)]
    insert(CallFile, ("call", *columns, *ProviderFacts._fields), linked)
    campaign.newest_call_file = campaign.callfiles.filter(dropped=False).aggregate(at=Max("written"))["at"]
    campaign.save()
