"""Send the reports on standard input to a URL, and print how many seconds that took. Run by the Go benchmarks."""

import json
import sys
import time

import callfold

reports = [json.loads(line) for line in sys.stdin]
began = time.perf_counter()
with callfold.Client(sys.argv[1], buffer_bytes=1 << 30) as client:
    for report in reports:
        client.report(report)
print(time.perf_counter() - began)
