"""What can go wrong between a report and its acknowledgement."""

from __future__ import annotations

from collections.abc import Mapping


class Error(Exception):
    """The base of this package's errors."""


class BufferFullError(Error):
    """The server has been slow or away for so long that there is no room. The report was not taken."""


class ClosedError(Error):
    """The client is closed. The report was not taken."""


class RejectedError(Error):
    """A report was refused. Sending it again will not help."""

    def __init__(self, report: Mapping[str, object], field: str, message: str) -> None:
        super().__init__(f"a report of call {report.get('call_id')!r:.66} was rejected: {field}: {message}")
        self.report = report
        self.field = field
        self.message = message


class RetryError(Error):
    """A try failed. The reports stay in the buffer, and the client tries again."""

    def __init__(self, message: str, status: int | None = None, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after

    @property
    def needs_action(self) -> bool:
        """Whether waiting is unlikely to help: the key is refused, or the URL is not callfold's."""
        return self.status is not None and self.status < 500 and self.status not in (408, 429, 499)


class FlushError(Error):
    """Not every report is durable.

    `rejected` holds the first few of `rejected_count` rejections since the last flush. `unsent`
    counts the reports still unacknowledged, and `failure` is the last reason for that.
    """

    def __init__(
        self, rejected: list[RejectedError], rejected_count: int, unsent: int, failure: RetryError | None
    ) -> None:
        parts = []
        if unsent:
            parts.append(f"unacknowledged reports: {unsent} ({failure or 'no answer yet'})")
        if rejected:
            parts.append(f"rejected reports: {rejected_count} ({rejected[0]})")
        super().__init__("; ".join(parts))
        self.rejected = rejected
        self.rejected_count = rejected_count
        self.unsent = unsent
        self.failure = failure
