"""Send call reports to callfold without ever waiting on the network."""

import pkgutil

from ._client import Client
from ._errors import BufferFullError, ClosedError, Error, FlushError, RejectedError, RetryError
from ._report import Event, Report, Status, Turn

# Generated gRPC stubs are named callfold.v1, and must be found beside this package.
__path__ = pkgutil.extend_path(__path__, __name__)

__all__ = [
    "BufferFullError",
    "Client",
    "ClosedError",
    "Error",
    "Event",
    "FlushError",
    "RejectedError",
    "Report",
    "RetryError",
    "Status",
    "Turn",
]
