"""Run by `go test ./examples`, which starts the server that CALLFOLD_URL names."""

import asyncio
import json
import os
import queue
import subprocess
import sys
import threading
import time
import unittest
import urllib.request
from datetime import datetime, timezone
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import callfold


def get_call(call_id, tenant=""):
    request = urllib.request.Request(
        f"{os.environ['CALLFOLD_URL']}/v1/calls/{call_id}?tenant={tenant}",
        headers={"Authorization": "Bearer " + os.environ["CALLFOLD_PLATFORM_KEY" if tenant else "CALLFOLD_API_KEY"]},
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return json.load(response)


class RealServer(unittest.TestCase):
    def test_values_arrive_and_the_later_report_wins(self):
        report = {"call_id": "values", "from": "+1", "cost": Decimal("5E-7"), "currency": "USD"}
        with callfold.Client() as client:
            client.report(report)
            client.report({"call_id": "values", "transcript": "नमस्ते \ud83d\0", "agent_config": {"id": 2**63}})
            client.report({"call_id": "values", "status": "QUEUED", "at": datetime(2026, 3, 1, tzinfo=timezone.utc)})
            for n in range(999, 0, -1):
                client.report({"call_id": "values", "disposition": str(n)})
        self.assertNotIn("at", report)
        call = get_call("values")
        self.assertEqual(
            [call[name] for name in ("from", "cost", "transcript", "agent_config", "created_at", "disposition")],
            ["+1", "0.0000005", "नमस्ते \ufffd\ufffd", {"id": str(2**63)}, "2026-03-01T00:00:00Z", "1"],
        )
        self.assertRaises(callfold.ClosedError, client.report, report)

    def test_a_bad_report_is_rejected_alone(self):
        told = []

        async def run():
            async with callfold.Client(on_error=told.append) as client:
                client.report({"call_id": "bad", "status": "done"})
                client.report({"call_id": "good", "status": "RINGING"})
                await client.aflush()

        with self.assertRaises(callfold.FlushError) as caught:
            asyncio.run(run())
        self.assertEqual([(e.report["call_id"], e.field) for e in caught.exception.rejected], [("bad", "status")])
        self.assertEqual(told, caught.exception.rejected)
        self.assertEqual(get_call("good")["status"], "RINGING")

    def test_what_has_no_json_is_refused_at_once(self):
        with callfold.Client() as client:
            for field, value in [("at", datetime(2026, 3, 1)), ("numbers", {"n": float("nan")}), ("call_id", "")]:
                with self.assertRaises(callfold.RejectedError) as caught:
                    client.report({"call_id": "c", field: value})
                self.assertEqual(caught.exception.field, field)

    def test_a_refused_key_ends_close_without_a_timeout(self):
        client = callfold.Client(api_key="wrong", on_error=lambda error: None)
        client.report({"call_id": "c"})
        with self.assertRaises(callfold.FlushError) as caught:
            client.close(timeout=None)
        self.assertEqual((caught.exception.unsent, caught.exception.failure.status), (1, 401))

    def test_a_forked_child_sends_and_exit_flushes(self):
        script = """if True:
            import callfold, os
            client = callfold.Client()
            client.report({"call_id": "parent"})
            client.flush()
            if os.fork() == 0:
                client.report({"call_id": "child", "status": "RINGING"})
            else:
                os.wait()
        """
        subprocess.run([sys.executable, "-W", "ignore", "-c", script], check=True)
        self.assertEqual(get_call("child")["status"], "RINGING")

    def test_a_tenant_at_its_limit_holds_up_no_other(self):
        told = queue.SimpleQueue()
        client = callfold.Client(api_key=os.environ["CALLFOLD_PLATFORM_KEY"], buffer_bytes=50_000, on_error=told.put)
        calls = []

        def queue_call():
            client.report({"tenant": "loud", "call_id": f"c{len(calls)}", "status": "QUEUED"})
            calls.append(f"c{len(calls)}")

        def report_when_there_is_room(report):
            while True:
                try:
                    return client.report(report)
                except callfold.BufferFullError:
                    time.sleep(0.001)

        while told.empty():  # the server counts live calls twice a second
            queue_call()
            time.sleep(0.01)
        self.assertIn("limit of 20 live calls", str(told.get()))
        with self.assertRaises(callfold.BufferFullError):
            while True:
                queue_call()
        for _ in range(2000):  # several buffers' worth
            report_when_there_is_room({"tenant": "quiet", "call_id": "c", "status": "RINGING"})
        self.assertEqual(get_call("c", "quiet")["status"], "RINGING")
        with self.assertRaises(callfold.FlushError) as caught:
            client.flush(timeout=0)
        self.assertEqual(caught.exception.failure.status, 429)

        for call_id in calls:
            report_when_there_is_room({"tenant": "loud", "call_id": call_id, "status": "CANCELED"})
        client.close(timeout=None)
        self.assertEqual([step["status"] for step in get_call(calls[-1], "loud")["timeline"]], ["QUEUED", "CANCELED"])

    def test_the_types_list_every_field(self):
        with open(os.environ["CALLFOLD_OPENAPI"], encoding="utf-8") as file:
            definitions = json.load(file)["definitions"]
        for shape, name in [(callfold.Report, "callfoldV1Report"), (callfold.Turn, "v1Turn"), (callfold.Event, "v1Event")]:
            self.assertEqual(set(shape.__annotations__), set(definitions[name]["properties"]))


class FailingServer(unittest.TestCase):
    def serve(self, fail, **options):
        """Return a client of a server that answers what fail(reports) gives, or else accepts."""
        self.received, self.accepted = received, accepted = [], []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                reports = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["reports"]
                received.append((time.monotonic(), reports))
                failure = fail(reports)
                if not failure:
                    accepted.extend(reports)
                status, headers, body = failure or (200, {}, json.dumps({"accepted": len(reports)}))
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body.encode())

            def log_message(self, *arguments):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        return callfold.Client(f"http://127.0.0.1:{server.server_port}", "key", **options)

    def test_retries_are_identical_and_wait_as_told(self):
        failures, told = [(429, {"Retry-After": "1"}, "full"), (503, {}, "away")], []
        with self.serve(lambda reports: failures and failures.pop(), on_error=told.append, tenant="acme") as client:
            client.report({"call_id": "c"})
        times, batches = zip(*self.received)
        self.assertEqual(batches, (self.accepted,) * 3)
        self.assertEqual(self.accepted[0]["tenant"], "acme")
        self.assertGreaterEqual(times[2] - times[1], 1)
        self.assertEqual([error.status for error in told], [503, 429])

    def test_a_strangers_200_acknowledges_nothing(self):
        client = self.serve(lambda reports: (200, {}, "<html>"), on_error=lambda error: None)
        client.report({"call_id": "c"})
        with self.assertRaises(callfold.FlushError) as caught:
            client.close()
        self.assertEqual(caught.exception.unsent, 1)

    def test_a_full_buffer_refuses_and_a_proxys_limit_splits(self):
        release = threading.Event()
        client = self.serve(lambda reports: release.wait() and len(reports) > 3 and (413, {}, ""), buffer_bytes=1000)
        taken = 0
        with self.assertRaises(callfold.BufferFullError):
            for taken in range(1000):
                client.report({"call_id": str(taken)})
        self.assertRaises(callfold.FlushError, client.flush, timeout=0)
        release.set()
        client.close()
        self.assertGreater(taken, 10)
        self.assertEqual([report["call_id"] for report in self.accepted], [str(n) for n in range(taken)])
