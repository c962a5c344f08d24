"""POST /v1/reports on one kept-alive connection."""

from __future__ import annotations

import http.client
import json
import ssl
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from ._errors import RejectedError, RetryError

_TIMEOUT_SECONDS = 30
_MIN_DEFERRAL_SECONDS = 0.1


class Deferral(NamedTuple):
    """The places in a batch of one tenant's reports that a limit held back."""

    tenant: str
    indexes: list[int]
    why: RetryError


class Answer(NamedTuple):
    """The reports of a batch that are not durable."""

    rejected: list[RejectedError]
    deferred: list[Deferral]


class Endpoint:
    """Belongs to the sending thread."""

    def __init__(self, url: str, api_key: str, ssl_context: ssl.SSLContext | None) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError(f"the URL must start with http:// or https://, not {url!r}")
        if not (api_key.isascii() and api_key.isprintable()):
            raise ValueError("the API key holds a line break or another character that no key has")
        self._connection = (
            http.client.HTTPSConnection(parts.netloc, timeout=_TIMEOUT_SECONDS, context=ssl_context)
            if parts.scheme == "https"
            else http.client.HTTPConnection(parts.netloc, timeout=_TIMEOUT_SECONDS)
        )
        self._url = url
        self._path = parts.path.rstrip("/") + "/v1/reports"
        self._headers = {"Authorization": f"Bearer {api_key}", "Content-Type": "application/json"}

    def post(self, batch: Sequence[bytes]) -> Answer:
        """Return the server's answer, or raise RetryError."""
        try:
            response, body = self._exchange(b'{"allow_deferral":true,"reports":[' + b",".join(batch) + b"]}")
        except (OSError, http.client.HTTPException) as error:
            self.close()
            raise RetryError(f"cannot reach {self._url}: {error!r}") from error
        if response.status == 200:
            try:
                answer = json.loads(body)
                rejected = [
                    RejectedError(json.loads(batch[r["index"]]), r.get("field", ""), r.get("message", ""))
                    for r in answer.get("rejected", [])
                ]
                deferred = [
                    Deferral(
                        d["tenant"],
                        [range(len(batch))[i] for i in d["indexes"]],
                        RetryError(d["message"], 429, max(d.get("retry_seconds", 0), _MIN_DEFERRAL_SECONDS)),
                    )
                    for d in answer.get("deferred", [])
                    if d["indexes"]
                ]
                if answer["accepted"] + len(rejected) + sum(len(d.indexes) for d in deferred) == len(batch):
                    return Answer(rejected, deferred)
            except (ValueError, LookupError, TypeError, AttributeError):
                pass  # some other server said 200, which acknowledges nothing
        retry_after = response.getheader("Retry-After", "")
        raise RetryError(
            f"{self._url} answered {response.status}: {body[:300].decode(errors='replace').strip()}",
            response.status,
            int(retry_after) if retry_after.isdecimal() else 0,
        )

    def _exchange(self, body: bytes) -> tuple[http.client.HTTPResponse, bytes]:
        while True:
            reused = self._connection.sock is not None
            try:
                self._connection.request("POST", self._path, body, self._headers)
                response = self._connection.getresponse()
                return response, response.read()
            except (ConnectionError, ssl.SSLEOFError):
                if not reused:
                    raise
                self.close()  # the server had closed an idle connection, which is no failure

    def close(self) -> None:
        self._connection.close()
