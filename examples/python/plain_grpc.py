"""Report one call with nothing but gRPC's generated code.

pip install grpcio grpcio-tools
mkdir stubs && python -m grpc_tools.protoc -I proto --python_out=stubs --grpc_python_out=stubs proto/callfold/v1/*.proto
. .callfold/env && PYTHONPATH=stubs python examples/python/plain_grpc.py
"""

import os
import sys
import uuid

import grpc
from callfold.v1 import ingest_pb2, ingest_pb2_grpc, report_pb2

call_id = str(uuid.uuid4())
request = ingest_pb2.ReportRequest(
    reports=[
        report_pb2.Report(call_id=call_id, status=report_pb2.COMPLETED, talk_seconds=42, cost="0.0562", currency="USD"),
    ]
)
# Stamp a report once, before the first try. Then sending it again changes nothing.
request.reports[0].at.GetCurrentTime()

with grpc.insecure_channel(os.environ["CALLFOLD_ADDR"]) as channel:
    response = ingest_pb2_grpc.IngestServiceStub(channel).Report(
        request, metadata=[("authorization", "Bearer " + os.environ["CALLFOLD_API_KEY"])], timeout=30
    )

# A batch with bad reports still succeeds, so look at what it lists.
for rejection in response.rejected:
    print(f"report {rejection.index}: {rejection.field}: {rejection.message}", file=sys.stderr)
if response.rejected:
    sys.exit(1)
print(call_id)
