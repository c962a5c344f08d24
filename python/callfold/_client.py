"""The client, and the thread that empties its buffer."""

from __future__ import annotations

import asyncio
import atexit
import json
import logging
import os
import random
import ssl
import threading
import time
import weakref
from collections.abc import Callable
from datetime import datetime, timedelta, timezone

from ._buffer import Buffer, Entry
from ._errors import BufferFullError, ClosedError, Error, FlushError, RejectedError, RetryError
from ._http import Answer, Endpoint
from ._report import Report, encode

_MAX_REPORT_BYTES = 8 << 20  # as JSON; the server's own limit of 1 MiB does not count escapes
_MIN_RETRY_SECONDS = 0.1
_MAX_RETRY_SECONDS = 5.0
_EXIT_SECONDS = 5.0
_KEPT_REJECTIONS = 16
_OUTCOMES = ("COMPLETED", "NO_ANSWER", "BUSY", "CANCELED", "FAILED")
_EPOCH = datetime.fromtimestamp(0, timezone.utc)

_log = logging.getLogger("callfold")
_open_clients: weakref.WeakSet[Client] = weakref.WeakSet()


class Client:
    """Stamps, batches and retries reports in a thread of its own. One is enough for a process.

    `url` and `api_key` default to $CALLFOLD_URL and $CALLFOLD_API_KEY. `tenant` is put in reports
    that name none. `on_error` is called on the sending thread with each RejectedError and
    RetryError, and must not flush or close; by default they are logged as warnings.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        tenant: str | None = None,
        buffer_bytes: int = 64 << 20,
        on_error: Callable[[Error], None] | None = None,
        ssl_context: ssl.SSLContext | None = None,
    ) -> None:
        url = url or os.environ.get("CALLFOLD_URL")
        api_key = api_key or os.environ.get("CALLFOLD_API_KEY")
        if not url or not api_key:
            raise ValueError("pass url and api_key, or set CALLFOLD_URL and CALLFOLD_API_KEY")
        self._connect: Callable[[], Endpoint] = lambda: Endpoint(url, api_key, ssl_context)
        self._tenant = tenant
        self._buffer_bytes = buffer_bytes
        self._on_error = on_error or (lambda error: _log.warning("%s", error))
        self._closed = False
        self._start_empty()
        _open_clients.add(self)

    def _start_empty(self) -> None:
        self._endpoint = self._connect()
        self._changed = threading.Condition()  # guards all that follows
        self._buffer = Buffer(self._buffer_bytes)
        self._last_stamp = 0
        self._failure: RetryError | None = None  # the latest, until a batch gets through
        self._rejected: list[RejectedError] = []
        self._rejected_count = 0
        self._stopped = False
        self._thread: threading.Thread | None = None

    def report(self, report: Report) -> None:
        """Buffer a report and return at once. Safe from any thread or event loop.

        A report without `at` is stamped now, so that retries are harmless. After BufferFullError,
        ClosedError or RejectedError it will not be sent. If the server rejects it later,
        `on_error` and the next flush say so.
        """
        fields: dict[str, object] = dict(report)
        if not fields.get("call_id"):
            raise RejectedError(fields, "call_id", "is required")
        if fields.get("at") is None:
            fields["at"] = self._stamp()
        if self._tenant and not fields.get("tenant"):
            fields["tenant"] = self._tenant
        data = encode(fields)
        if len(data) > _MAX_REPORT_BYTES:
            raise RejectedError(fields, "report", "is larger than the limit of 1 MiB")
        with self._changed:
            if self._closed:
                raise ClosedError("the client is closed")
            idle = self._buffer.idle
            if not self._buffer.add(data, fields.get("tenant"), fields.get("status") in _OUTCOMES):
                why = self._failure or self._buffer.refusal() or "no answer yet"
                raise BufferFullError(f"the client's buffer is full ({why})")
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="callfold", daemon=True)
                self._thread.start()
            if idle:
                self._changed.notify_all()

    def _stamp(self) -> str:
        # Never the same microsecond twice: of two reports in a row, the second must win the fold.
        with self._changed:
            micros = self._last_stamp = max(time.time_ns() // 1000, self._last_stamp + 1)
        return (_EPOCH + timedelta(microseconds=micros)).isoformat()

    def flush(self, timeout: float | None = 30) -> None:
        """Wait until every earlier report is durable.

        Raises FlushError if any was rejected since the last flush, if the key is refused, or when
        the time is up. The client goes on trying in the last two cases.
        """
        with self._changed:
            wait = self._buffer.start_wait()
            try:
                self._changed.wait_for(
                    lambda: not wait.left or self._stopped or (self._failure and self._failure.needs_action), timeout
                )
            finally:
                self._buffer.waits.discard(wait)
            if wait.left or self._rejected:
                failure = self._failure or self._buffer.refusal()
                error = FlushError(self._rejected, self._rejected_count, wait.left, failure)
                self._rejected, self._rejected_count = [], 0
                raise error

    def close(self, timeout: float | None = 30) -> None:
        """Refuse further reports, flush and stop. Reports that a FlushError counts as unsent are dropped."""
        with self._changed:
            self._closed = True
        try:
            self.flush(timeout)
        finally:
            _open_clients.discard(self)
            with self._changed:
                self._stopped = True
                self._changed.notify_all()

    async def aflush(self, timeout: float | None = 30) -> None:
        """`flush`, without blocking the event loop."""
        await asyncio.to_thread(self.flush, timeout)

    async def aclose(self, timeout: float | None = 30) -> None:
        """`close`, without blocking the event loop."""
        await asyncio.to_thread(self.close, timeout)

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Client:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def _run(self) -> None:
        while batch := self._next_batch():
            self._deliver(batch)
        self._endpoint.close()

    def _next_batch(self) -> list[Entry]:
        """Take whatever came while the last batch was in flight. There is no timer."""
        with self._changed:
            while not self._stopped:
                if batch := self._buffer.next_batch():
                    return batch
                self._changed.wait(self._buffer.next_due())
            return []

    def _deliver(self, batch: list[Entry]) -> None:
        backoff = _MIN_RETRY_SECONDS
        while not self._stopped:
            try:
                return self._settle(batch, self._endpoint.post([entry.data for entry in batch]))
            except RetryError as failure:
                if failure.status == 413:  # a proxy allows less than the server does
                    if len(batch) == 1:
                        error = RejectedError(json.loads(batch[0].data), "report", str(failure))
                        return self._settle(batch, Answer([error], []))
                    self._deliver(batch[: len(batch) // 2])
                    return self._deliver(batch[len(batch) // 2 :])
                self._tell(failure)
                with self._changed:
                    self._failure = failure
                    self._changed.notify_all()
                    delay = failure.retry_after + random.uniform(backoff / 2, backoff)
                    self._changed.wait_for(lambda: self._stopped, delay)
                backoff = min(2 * backoff, _MAX_RETRY_SECONDS)

    def _settle(self, batch: list[Entry], answer: Answer) -> None:
        for error in answer.rejected:
            self._tell(error)
        deferred = {i for deferral in answer.deferred for i in deferral.indexes}
        with self._changed:
            self._rejected += answer.rejected[: _KEPT_REJECTIONS - len(self._rejected)]
            self._rejected_count += len(answer.rejected)
            news = [d.why for d in answer.deferred if self._buffer.hold(d.tenant, [batch[i] for i in d.indexes], d.why)]
            self._buffer.settle([entry for i, entry in enumerate(batch) if i not in deferred])
            self._failure = None
            self._changed.notify_all()
        for refusal in news:
            self._tell(refusal)

    def _tell(self, error: Error) -> None:
        try:
            self._on_error(error)
        except Exception:
            _log.exception("on_error raised")


@atexit.register
def _close_at_exit() -> None:
    for client in list(_open_clients):
        try:
            client.close(_EXIT_SECONDS)
        except FlushError as error:
            _log.error("at exit: %s", error)


def _restart_in_child() -> None:
    # A fork copies the buffer and the socket but not the thread. The parent sends what was buffered.
    for client in _open_clients:
        client._start_empty()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_in_child)
