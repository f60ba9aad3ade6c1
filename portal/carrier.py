"""One event loop that carries all the long-lived work of a `search` worker.

A process for each search would cost 64 MB and a worker slot. Coroutines reach the database through
`sync_to_async`, which gives them all one thread and so one connection.
"""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from functools import cache

import uvloop
from asgiref.sync import sync_to_async
from django.db import close_old_connections

from portal import leases
from portal.models import Lease

logger = logging.getLogger(__name__)

Work = Callable[[Lease], Awaitable[None]]

_carried: dict[Future[None], bool] = {}  # the loop itself keeps only weak references


def carry(name: str, work: Work, *, winds_down: bool = False) -> None:
    """Start `work` under the lease `name` and return at once. Does nothing if the lease has a holder.

    Work that `winds_down` ends by itself once portal.leaving says so, and a stopping worker waits for it.
    """
    future = asyncio.run_coroutine_threadsafe(run_leased(name, work), _loop())
    _carried[future] = winds_down
    future.add_done_callback(_carried.pop)


def wait_for_winding_down() -> None:
    wait([future for future, winds_down in _carried.copy().items() if winds_down])


async def run_leased(name: str, work: Work) -> None:
    try:
        await sync_to_async(close_old_connections)()
        if lease := await sync_to_async(leases.acquire)(name):
            try:
                await work(lease)
            finally:
                await sync_to_async(leases.release)(lease)
    except leases.LeaseLostError:
        logger.info("%s was revoked or taken over", name)
    except Exception:
        logger.exception("%s stopped; the sweep will start it again", name)


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = uvloop.new_event_loop()
    threading.Thread(target=loop.run_forever, name="carrier", daemon=True).start()
    return loop
