"""Reads real traces with a real JSON parser. Usage: TRACED_PROGRAM DEVICE"""
import json
import os
import subprocess
import sys
import tempfile
import unittest
import unittest.mock

PROGRAM, DEVICE = sys.argv[1:3]
ODD_NAME = 'a "b" \\ \n\t\x01 %s \xe9\U0001f600 \ufffd\ufffd\ufffd'


def run(path, extra_tasks=0, ending="shutdown"):
    return subprocess.run([PROGRAM, DEVICE, str(extra_tasks), ending], check=True, text=True,
                          env={**os.environ, "HQ_TRACE": path}, stderr=subprocess.PIPE).stderr


class Trace:
    def __init__(self, **options):
        with tempfile.NamedTemporaryFile(encoding="utf-8", mode="r") as file:
            assert run(file.name, **options) == ""
            whole = json.load(file)
        self.dropped = whole["otherData"]["dropped_records"]
        self.events = whole["traceEvents"]
        self.processes = {e["pid"]: e["args"]["name"] for e in self.named("process_name")}
        self.tracks = {e["tid"]: (self.processes[e["pid"]], e["args"]["name"])
                       for e in self.named("thread_name")}

    def named(self, name):
        return [e for e in self.events if e["name"] == name]

    def only(self, name):
        (event,) = self.named(name)
        return event

    def track(self, event):
        return self.tracks[event["tid"]]


def end(event):
    return event["ts"] + event["dur"]


class TraceTest(unittest.TestCase):
    def test_work_is_on_its_queues_track(self):
        for ending in "shutdown", "exit":
            trace = Trace(ending=ending)
            for name in 'nap "1"', "fill", "launch":
                self.assertEqual(trace.track(trace.only(name)), (DEVICE, ODD_NAME))
            self.assertEqual(trace.track(trace.only("copy")), (DEVICE, DEVICE + "/q1"))
            self.assertEqual(trace.track(trace.only("hq_event_sync"))[0], "host")
            self.assertTrue(trace.only("doomed")["args"]["failed"])
            self.assertNotIn("args", trace.only("fill"))
            trace.only("\u20ac" * 85)
            self.assertEqual(trace.dropped, 0)

    def test_times_follow_the_order_of_the_work(self):
        trace = Trace()
        nap = trace.only('nap "1"')
        self.assertGreaterEqual(nap["dur"], 5000)
        self.assertGreaterEqual(trace.only("fill")["ts"], end(nap))
        self.assertGreaterEqual(trace.only("launch")["ts"], end(trace.only("fill")) - 0.002)
        self.assertGreaterEqual(trace.only("copy")["ts"], end(nap))

    def test_an_arrow_leads_from_each_recording_to_each_wait(self):
        trace = Trace()
        starts = {e["id"]: e for e in trace.events if e["ph"] == "s"}
        ends = [e for e in trace.events if e["ph"] == "f"]
        # The last sync may or may not stand on the same recording, depending on the back end.
        last_sync = min((e["ts"] for e in trace.named("hq_device_sync")), default=float("inf"))
        arrows = [(trace.track(starts[e["id"]])[0], trace.track(e)[0]) for e in ends
                  if trace.track(e)[0] != "host" or e["ts"] < last_sync]
        self.assertCountEqual(arrows, [("host", DEVICE), (DEVICE, DEVICE), (DEVICE, "cpu:1"),
                                       (DEVICE, "host")])
        slices = [e for e in trace.events if e["ph"] == "X"]
        for point in [*starts.values(), *ends]:
            self.assertTrue(any(s["tid"] == point["tid"] and s["ts"] <= point["ts"] <= end(s) + 0.002
                                for s in slices))
        for point in ends:
            self.assertLessEqual(starts[point["id"]]["ts"], point["ts"])

    def test_the_hang_report_writes_the_trace_so_far(self):
        with tempfile.NamedTemporaryFile(encoding="utf-8", mode="r") as file:
            with unittest.mock.patch.dict(os.environ, HQ_HANG_SECONDS="0.05"):
                self.assertIn("has lasted longer", run(file.name, ending="hang"))
            self.assertIn("doomed", [e["name"] for e in json.load(file)["traceEvents"]])

    def test_a_bad_path_gives_one_line(self):
        for path in "/nonexistent/trace.json", "/dev/full":
            (line,) = run(path, ending="exit").splitlines()
            self.assertIn(f'cannot write HQ_TRACE="{path}"', line)

    @unittest.skipUnless(DEVICE == "cpu:0", "the log is the same for every device")
    def test_dropped_records_are_counted(self):
        tasks = 1_800_000
        with tempfile.NamedTemporaryFile(mode="rb") as file:
            run(file.name, extra_tasks=tasks)
            text = file.read()
        dropped = json.loads(text[text.rindex(b'{"dropped_records'):-2])["dropped_records"]
        self.assertGreater(dropped, 0)
        self.assertIn(dropped + text.count(b'"name":"task"') - tasks, range(4))
        self.assertIn(b"host (%d records dropped)" % dropped, text[:200])

    @unittest.skipUnless(DEVICE == "cpu:0", "the log is the same for every device")
    def test_brief_threads_drop_nothing(self):
        trace = Trace(ending="threads")
        self.assertEqual(trace.dropped, 0)
        hosts = {e["tid"] for e in trace.events if e["ph"] == "X" and trace.track(e)[0] == "host"}
        self.assertEqual(len(hosts), 20_000 + 1)


unittest.main(argv=sys.argv[:1])
