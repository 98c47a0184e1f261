"""The extension in a real Lab and Chromium.

No one machine can run 500 clusters, so the two benchmarks at that size have a stand-in for the
broker. Its streams reach the page as a real one's do, through Lab's server.
"""

import contextlib
import http.server
import itertools
import json
import queue
import statistics
import threading
import time

import sky_jupyter as sky
from node_runtime import frames
from tests.benchmarks.harness import Result, benchmark, medians
from tests.support import fleet
from tests.support.lab import Lab, show_sidebar, write_notebook

LINES_A_SECOND = 50_000
LOG_PIECES_A_SECOND = 20
EVENTS_A_SECOND = 20
FIRST = fleet.cluster(0)
LOGGING_JOB = fleet.job(FIRST, 20)
INFO = {"id": "stand-in", "user": "ada", "role": "admin", "host": "laptop", "is_shared": False}

# Each ends once the browser has drawn the frame that follows.
AFTER_PAINT = (
    "then => requestAnimationFrame(() => scheduler.postTask(then, {priority: 'user-blocking'}))"
)
WATCH_FOR_TEXT = f"""text => {{
  const panel = document.querySelector('.sky-panel');
  window.shownAt = new Promise(resolve => new MutationObserver((_, observer) => {{
    if (panel.textContent.includes(text)) {{
      observer.disconnect();
      ({AFTER_PAINT})(() => resolve(Date.now() / 1000));
    }}
  }}).observe(panel, {{subtree: true, childList: true, characterData: true}}));
}}"""
TIME_KEYS = f"""() => {{
  window.delays = [];
  addEventListener('keydown', ({{timeStamp}}) =>
    ({AFTER_PAINT})(() => delays.push((performance.now() - timeStamp) / 1000)), true);
}}"""
TIME_RESTORING = """Object.defineProperty(window, 'jupyterapp', {configurable: true, set(app) {
  Object.defineProperty(window, 'jupyterapp', {value: app});
  window.restoredAt = app.restored.then(() => performance.now() / 1000);
}})"""


class StandInBroker(http.server.ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), StandInRoutes)
        self.events = queue.SimpleQueue()
        self.snapshot = fleet.large_snapshot()
        self.lines_sent = 0


class StandInRoutes(http.server.BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        with contextlib.suppress(OSError):
            if "/events" in self.path:
                self.send_events()
            elif "/follow" in self.path:
                self.send_log()
            else:
                # Every other question is for a list: of providers, budgets, costs and so on.
                self.wfile.write(json.dumps(INFO if "/info" in self.path else []).encode())

    def send_events(self):
        """What is asked for, and between those a steady churn of jobs that are in sight."""
        self.wfile.write(self.server.snapshot)
        for turn in itertools.count():
            try:
                record = self.server.events.get(timeout=1 / EVENTS_A_SECOND)
            except queue.Empty:
                record = fleet.job(fleet.cluster(turn % 10), 20, name=f"step-{turn}")
            self.wfile.write(fleet.change(record))

    def send_log(self):
        lines = LINES_A_SECOND // LOG_PIECES_A_SECOND
        piece = b"".join(b"step %6d \x1b[32mloss\x1b[0m 0.4172 lr 3e-4\n" % n for n in range(lines))
        self.wfile.write(frames.frame_head({"kind": "job", "job": vars(LOGGING_JOB)}))
        began = time.monotonic()
        for turn in itertools.count():
            header = {"kind": "log", "offset": turn * len(piece)}
            self.wfile.write(frames.frame_head(header, len(piece)) + piece)
            self.server.lines_sent += lines
            time.sleep(max(0, began + (turn + 1) / LOG_PIECES_A_SECOND - time.monotonic()))

    def log_message(self, *_):
        """Nothing, since the table goes to the same terminal."""


@contextlib.contextmanager
def lab_with_large_fleet(folder):
    with StandInBroker() as broker:
        threading.Thread(target=broker.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{broker.server_port}"
        try:
            with Lab(folder, {"SKY_JUPYTER_URL": url, "SKY_JUPYTER_TOKEN": "any"}) as lab:
                yield lab, broker
        finally:
            broker.shutdown()


def show_fleet(page):
    show_sidebar(page).get_by_role("button", name="Jobs 10000").wait_for()


@benchmark
def sidebar_event(folder):
    def until_shown(number):
        reason = f"Change {number}."
        page.evaluate(WATCH_FOR_TEXT, reason)
        sent_at = time.time()
        broker.events.put(fleet.cluster(0, reason=reason))
        return page.evaluate("shownAt") - sent_at

    with lab_with_large_fleet(folder) as (lab, broker):
        page = lab.page()
        show_fleet(page)
        delays = [until_shown(number) for number in range(100)]
    for name, percentile in (("median", 50), ("95th percentile", 95)):
        ours = statistics.quantiles(delays, n=100)[percentile - 1]
        yield Result(f"Event to sidebar, among 10,000 jobs, {name}", ours, "The limit", 0.1, 1)


def key_to_paint(lab, broker, is_enabled):
    """The mean, since a median would hide stalls."""
    lab.set_extension_enabled(is_enabled)
    notebook = lab.open("typing.ipynb")
    page = notebook.page
    assert page.evaluate("jupyterapp.hasPlugin('sky-jupyter:sidebar')") == is_enabled
    if is_enabled:
        show_fleet(page)
        show_log_beside_notebook(page)
    notebook.cell(0).locator(".cm-content").click()
    page.keyboard.type("# warm up", delay=100)
    page.evaluate(TIME_KEYS)
    began, lines_before = time.monotonic(), broker.lines_sent
    page.keyboard.type(" the quick brown fox jumps over the lazy dog", delay=100)
    rate = (broker.lines_sent - lines_before) / (time.monotonic() - began)
    assert not is_enabled or rate > 0.9 * LINES_A_SECOND, f"The log slowed to {rate:.0f} lines/s."
    delays = page.evaluate("delays")
    if is_enabled:
        # A sidebar that had crashed would cost nothing.
        show_fleet(page)
    page.close()
    return statistics.mean(delays)


def show_log_beside_notebook(page):
    script = """async uid => {
      const {commands, shell} = jupyterapp, notebook = shell.currentWidget;
      await commands.execute('sky-jupyter:open-log', {uid});
      const log = [...shell.widgets('main')].find(each => each.id.startsWith('sky'));
      shell.add(log, 'main', {mode: 'split-bottom', ref: notebook.id});
    }"""
    page.evaluate(script, LOGGING_JOB.uid)
    page.get_by_text("lr 3e-4").first.wait_for()


@benchmark
def sidebar_typing(folder):
    write_notebook(folder / "typing.ipynb", [""])
    with lab_with_large_fleet(folder) as (lab, broker):
        ours, baseline = medians(
            3, lambda: key_to_paint(lab, broker, True), lambda: key_to_paint(lab, broker, False)
        )
    what = "Key to paint, beside 10,000 jobs and a log of 50,000 lines a second"
    yield Result(what, ours, "Extension disabled", baseline, 1.1)


@benchmark
def sidebar_load(folder):
    def until_restored(is_enabled):
        lab.set_extension_enabled(is_enabled)
        with lab.page() as page:
            assert page.evaluate("jupyterapp.hasPlugin('sky-jupyter:sidebar')") == is_enabled
            return page.evaluate("restoredAt")

    sky.launch(sky.Task(run="true"), "train").wait()
    with Lab(folder) as lab:
        lab.browser.add_init_script(TIME_RESTORING)
        until_restored(True)
        ours, baseline = medians(9, lambda: until_restored(True), lambda: until_restored(False))
    yield Result("Loading Lab", ours, "Extension disabled", baseline, 1.05)
