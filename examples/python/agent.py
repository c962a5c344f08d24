"""Report one call from an asyncio voice agent.

pip install ./python
. .callfold/env && python examples/python/agent.py
"""

import asyncio
import uuid
from decimal import Decimal

import callfold


async def main() -> None:
    # The URL and the key come from CALLFOLD_URL and CALLFOLD_API_KEY. Leaving the block flushes.
    async with callfold.Client() as calls:
        call_id = str(uuid.uuid4())
        # report() never waits, so there is nothing to await.
        calls.report({"call_id": call_id, "status": "DIALING", "to": "+12025550143", "campaign": "reminders"})
        calls.report({"call_id": call_id, "status": "IN_PROGRESS"})
        for index, (role, text) in enumerate([("agent", "Is Tuesday still good?"), ("user", "Yes.")]):
            calls.report({"call_id": call_id, "turns": [{"index": index, "role": role, "text": text}]})
        calls.report({"call_id": call_id, "status": "COMPLETED", "cost": Decimal("0.0562"), "currency": "USD"})
    print(call_id)


asyncio.run(main())
