"""The reports that await an acknowledgement. The client's lock guards all of it."""

from __future__ import annotations

import time
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from ._errors import RetryError

_BATCH_REPORTS = 5000
_BATCH_BYTES = 1_000_000  # under the 1 MiB that proxies allow by default


class Entry(NamedTuple):
    serial: int  # how many reports were taken before it
    data: bytes


@dataclass
class _Hold:
    """The reports of a tenant that is past a limit, out of the way of everyone else's."""

    why: RetryError
    until: float
    entries: deque[Entry] = field(default_factory=deque)


@dataclass(eq=False)
class Wait:
    """Counts the unsettled reports among those taken before some moment."""

    before: int
    left: int


class Buffer:
    """Has `room` bytes for reports on their way, and as much again for those that a limit holds back."""

    def __init__(self, room: int) -> None:
        self.waits: set[Wait] = set()
        self._room = room
        self._fresh: deque[Entry] = deque()
        self._holds: dict[str, _Hold] = {}
        self._trying: str | None = None  # the tenant whose held reports are in flight
        self._bytes = 0  # those in flight included
        self._held_bytes = 0
        self._taken = 0
        self._settled = 0

    @property
    def idle(self) -> bool:
        return not self._fresh

    def refusal(self) -> RetryError | None:
        """Why some reports are held back, if any are."""
        return next((hold.why for hold in self._holds.values()), None)

    def add(self, data: bytes, tenant: object, is_outcome: bool) -> bool:
        """Take a report, if there is room for it."""
        if self._holds and isinstance(tenant, str) and tenant in self._holds:
            # Outcomes are what bring a tenant back under its limit of live calls.
            if self._bytes + len(data) > (self._room if is_outcome else self._room * 7 // 8):
                return False
        used = self._bytes - min(self._held_bytes, self._room)
        if used and used + len(data) > self._room:
            return False
        self._fresh.append(Entry(self._taken, data))
        self._bytes += len(data)
        self._taken += 1
        return True

    def start_wait(self) -> Wait:
        wait = Wait(self._taken, self._taken - self._settled)
        self.waits.add(wait)
        return wait

    def next_batch(self) -> list[Entry]:
        """Return what to send once the last batch is answered. Held and fresh reports take turns."""
        tried, self._trying = self._trying, None
        if tried is not None and not self._holds[tried].entries:
            del self._holds[tried]
        queue = self._fresh
        if self._holds and (tried is None or not queue):
            tenant, hold = min(self._holds.items(), key=lambda item: item[1].until)
            if hold.until <= (now := time.monotonic()):
                self._trying, queue, hold.until = tenant, hold.entries, now
        batch: list[Entry] = []
        size = 0
        while queue and len(batch) < _BATCH_REPORTS and (not batch or size + len(queue[0].data) <= _BATCH_BYTES):
            size += len(queue[0].data)
            batch.append(queue.popleft())
        return batch

    def next_due(self) -> float | None:
        """How long until held reports may be sent again."""
        return min((hold.until - time.monotonic() for hold in self._holds.values()), default=None)

    def hold(self, tenant: str, entries: list[Entry], why: RetryError) -> bool:
        """Put reports of the batch in flight aside. Return whether that is news: the first refusal, or a try's."""
        news = tenant not in self._holds or tenant == self._trying
        hold = self._holds.setdefault(tenant, _Hold(why, 0))
        hold.entries += entries
        if news:
            hold.why, hold.until = why, time.monotonic() + why.retry_after
        if self._trying is None:
            self._held_bytes += sum(len(entry.data) for entry in entries)
        return news

    def settle(self, entries: list[Entry]) -> None:
        """Free reports of the batch in flight."""
        size = sum(len(entry.data) for entry in entries)
        self._bytes -= size
        if self._trying is not None:
            self._held_bytes -= size
        self._settled += len(entries)
        for wait in self.waits:
            wait.left -= sum(entry.serial < wait.before for entry in entries)
