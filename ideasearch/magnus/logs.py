"""A job's log, read onwards from where the last look ended."""

from collections.abc import Iterator

from ideasearch.magnus.station import Station

STRIDE = 143_360  # a page starts every so many bytes, and runs on into the next
SLACK = 4  # a page that starts inside a character loses up to three bytes


def new_lines(station: Station, job_id: str, offset: int, *, is_final: bool) -> Iterator[tuple[str, int]]:
    """Runs of whole lines after the byte `offset`, each with the offset to go on from."""
    wanted = max(0, offset - 2 * SLACK) // STRIDE
    while True:
        reply = station.log(job_id, wanted)
        data, base = reply.logs.lstrip("\ufffd").encode(errors="replace"), reply.page * STRIDE
        is_last = reply.page >= reply.total_pages - 1 or reply.page < wanted
        if is_last and is_final and not data.endswith(b"\n"):
            data += b"\n"
        if not (offset or is_final or data.count(b"\n") > 1):
            return  # perhaps the station's placeholder, which the real log will replace
        start = data.find(b"\n", max(0, offset - base - SLACK)) + 1 if offset else 0
        end = data.rfind(b"\n") + 1
        if end > start and (start or not offset):
            offset = base + end
            yield data[start:end].decode(), offset
        if is_last:
            return
        wanted += 1
