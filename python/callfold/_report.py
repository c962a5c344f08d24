"""The shape of a report, and its JSON. proto/callfold/v1/report.proto explains each field."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime, timezone
from decimal import Decimal
from typing import Literal, TypedDict, Union

from ._errors import RejectedError

Outcome = Literal["COMPLETED", "NO_ANSWER", "BUSY", "CANCELED", "FAILED"]
Status = Literal["QUEUED", "DIALING", "RINGING", "IN_PROGRESS", "TRANSCRIBING", Outcome]
Time = Union[datetime, str]  # with a time zone; a string is RFC 3339
Money = Union[Decimal, str]


class Turn(TypedDict, total=False):
    """One utterance."""

    index: int
    role: str
    text: str
    at: Time
    latency_ms: float
    stt_ms: float
    llm_ms: float
    tts_ms: float


class Event(TypedDict, total=False):
    """An error, a tool call, or anything else worth seeing when debugging a call."""

    at: Time
    kind: str
    text: str


class _Required(TypedDict):
    call_id: str


# `from` is a keyword, so it cannot stand in a class body.
_From = TypedDict("_From", {"from": str}, total=False)


class Report(_Required, _From, total=False):
    """What is known of a call at one instant."""

    attempt: int
    tenant: str
    at: Time
    status: Status
    end_reason: str
    direction: Literal["INBOUND", "OUTBOUND"]
    to: str
    provider: str
    provider_call_id: str
    parent_call_id: str
    agent: str
    agent_version: str
    campaign: str
    region: str
    language: str
    answered_by: Literal["HUMAN", "MACHINE"]
    disposition: str
    summary: str
    recording_url: str
    talk_seconds: float
    billed_seconds: float
    cost: Money
    costs: Mapping[str, Money]
    currency: str
    turns: Sequence[Turn]
    events: Sequence[Event]
    transcript: str
    agent_config: Mapping[str, object]
    labels: Mapping[str, str]
    numbers: Mapping[str, float]
    timeout_seconds: float
    clear: Sequence[str]
    status_override: Outcome
    void: bool
    undated: bool


def _plain(value: object) -> object:
    if isinstance(value, datetime):
        if value.utcoffset() is None:
            raise ValueError("a datetime needs a time zone, as in datetime.now(timezone.utc)")
        return value.astimezone(timezone.utc).isoformat()
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence) and not isinstance(value, (bytes, bytearray)):
        return list(value)
    raise TypeError(f"a {type(value).__name__} cannot be sent as JSON")


_encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain)
_UNENCODABLE = (TypeError, ValueError, RecursionError)


def encode(report: Mapping[str, object]) -> bytes:
    """Return a report's JSON, or raise RejectedError with the field that has none."""
    try:
        # A lone surrogate becomes its JSON escape, which the server repairs.
        return _encoder.encode(report).encode("utf-8", "backslashreplace")
    except _UNENCODABLE as error:
        field = next((name for name, value in report.items() if not _encodable(value)), "report")
        raise RejectedError(report, field, str(error)) from error


def _encodable(value: object) -> bool:
    try:
        _encoder.encode(value)
    except _UNENCODABLE:
        return False
    return True
