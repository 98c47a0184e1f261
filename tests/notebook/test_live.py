"""Live tables and the dashboard, in a real kernel against a real broker."""

import contextlib
import re
from pathlib import Path

import psutil
import pytest

import sky_jupyter as sky
from sky_jupyter.notebook.live.rows import ClusterRow, Parts
from tests.support import fleet
from tests.support.kernels import Kernel
from tests.support.waiting import eventually, until_file

STREAMS = "import threading; print(sum(t.name == 'sky-events' for t in threading.enumerate()))"


@pytest.fixture
def start_kernel(tmp_path):
    def start():
        kernel = Kernel(tmp_path, {"PYTHONPATH": str(Path(__file__).parents[2])}).__enter__()
        started.append(kernel)
        kernel.run("%load_ext sky_jupyter")
        return kernel

    started = []
    yield start
    for kernel in started:
        kernel.__exit__()


def shows(cell, pattern):
    cell.wait_until(lambda: re.search(pattern, cell.text))


def click(cell, kernel, label):
    def is_offered():
        rows = [each.get("children", []) for each in kernel.widgets.values()]
        shown = [kernel.widgets.get(child[10:], {}) for row in rows for child in row]
        return any(each.get("description") == label and not each["disabled"] for each in shown)

    cell.wait_until(is_offered)
    kernel.click(label)


def test_tables_follow_changes_on_one_stream_and_are_saved_as_plain_html(sky_home, start_kernel):
    kernel = start_kernel()
    status = kernel.run("%sky status 'a*'", cell_id="status")
    queue = kernel.run("%sky queue", cell_id="queue")
    active = kernel.run("%sky queue -s", cell_id="active")
    as_json = kernel.run("%sky status --json", cell_id="json")
    batch = kernel.run("%sky status")
    assert re.match(r"No clusters.\nAs of \d{4}-", status.text)

    sky.launch(sky.Task("first", run="true"), "a1").wait()
    sky.launch(sky.Task(run="exit 3"), "b1").wait()
    shows(queue, r"(?s)b1 +1 .*FAILED.*a1 +1 +first +SUCCEEDED")
    shows(status, r"a1 +UP")
    shows(active, "No jobs")
    assert "b1" not in status.text
    assert (as_json.text, batch.text) == ("[]\n", "No clusters.\n")
    assert [set(output["data"]) for output in queue.outputs] == [{"text/plain", "text/html"}]
    assert kernel.run(STREAMS).text == "1\n"

    sky.down("a1").wait()
    shows(status, r"a1 +DELETED")
    assert "first" in queue.text
    later = kernel.run("%sky queue", cell_id="later")
    sky.stop("b1").wait()
    sky.down("b1").wait()
    assert "first" not in later.result().shown


def test_tables_do_not_pile_up_and_say_when_they_stopped(sky_home, start_kernel):
    kernel = start_kernel()
    first = kernel.run("%sky status\n%sky queue", cell_id="same")
    assert "No longer live" not in first.text
    kernel.run("pass", cell_id="same")
    assert len(re.findall(r"As of .* No longer live. Its cell was run again", first.text)) == 2
    eventually(lambda: kernel.run(STREAMS).text == "0\n")

    cells = [kernel.run("%sky status", cell_id=str(number)) for number in range(5)]
    sky.launch(sky.Task(run="true"), "late").wait()
    for cell in cells[1:]:
        shows(cell, "late +UP")
    assert re.search(r"No clusters.\nAs of .* No longer live. Only the latest 4", cells[0].text)


@pytest.mark.exhaustive
def test_live_displays_leave_a_stopped_broker_alone_and_outlive_a_crash(
    own_home, start_kernel, tmp_path
):
    kernel = start_kernel()
    job = kernel.run(f"%%sky launch -d -c c\necho begun; {until_file(tmp_path / 'go')}")
    queue = kernel.run("%sky queue", cell_id="queue")
    shows(queue, "RUNNING")
    # Other clients would start a new broker once this time is up.
    kernel.run("from sky_jupyter.client import broker_process as b; b._REPLACEMENT_SECONDS = 0")

    sky.api_stop()
    shows(queue, r"As of .* The broker was stopped")
    job.wait_for("the broker was stopped")
    (tmp_path / "go").touch()
    assert sky.api_info() is None
    assert "RUNNING" in queue.text

    broker = sky.api_start()
    shows(queue, r"(?s)SUCCEEDED.*Follows changes")
    shows(job, "Result: SUCCEEDED, exit code 0")

    psutil.Process(broker.pid).kill()
    queue.wait_for("The broker is away")
    shows(queue, "Follows changes")
    assert sky.api_info().pid != broker.pid


@pytest.mark.exhaustive
def test_a_storm_on_a_huge_fleet_stays_within_the_servers_limits(sky_home, start_kernel):
    kernel = start_kernel()
    kernel.run("from tests.notebook.stormy_stream import install; install()")
    queue = kernel.run("%sky queue", cell_id="queue")
    board = kernel.run("%sky dashboard", cell_id="board")
    shows(board, r"500 clusters, 500 up; 10,000 active jobs; \$1,000.00 an hour")
    shows(queue, "And 9,900 more")
    assert len(kernel.widgets) < 200

    kernel.run("open('storm', 'w').close()")
    shows(board, "; 0 active jobs")
    queue.wait_until(lambda: "RUNNING" not in queue.text)
    kernel.run("open('reset', 'w').close()")
    shows(queue, "No jobs")
    shows(board, "0 clusters")
    # The server allows 3,000 in three seconds. An update for each event would be 10,000.
    seconds = [each["header"]["date"].replace(microsecond=0) for each in board.messages]
    assert max(map(seconds.count, set(seconds))) < 1000


@pytest.mark.parametrize(("can_stop", "offered"), [(True, ["Stop", "Down"]), (False, ["Down"])])
def test_the_dashboard_offers_stop_only_where_it_can_work(can_stop, offered):
    parts = Parts(None, contextlib.nullcontext())
    cluster = fleet.cluster(1, can_stop=can_stop)
    row = ClusterRow(parts, cluster)
    row.show(cluster)
    assert [button.description for button in row.box.children[1:]] == offered
    parts.close_all()


def test_the_dashboards_buttons_work_and_down_asks_first(sky_home, start_kernel):
    kernel = start_kernel()
    job = sky.launch(sky.Task(run="sleep 600"), "board")
    cell = kernel.run("%sky dashboard", cell_id="board")
    shows(cell, r"(?s)1 cluster, 1 up; 1 active job; \$0.00 an hour.*RUNNING")

    click(cell, kernel, "Cancel")
    click(cell, kernel, "End")
    assert job.wait(60) == "CANCELLED"
    click(cell, kernel, "Down")
    cell.wait_for("Delete board, with all jobs and files there?")
    click(cell, kernel, "Keep")
    # A click that was on its way when the question went.
    kernel.click("Delete")
    click(cell, kernel, "Stop")
    shows(cell, "board +STOPPED")

    (sky_home / "config.yaml").write_text("<b>nonsense</b>: 1")
    click(cell, kernel, "Start")
    cell.wait_for("Could not start it.")
    assert re.search("Could not start it.*config.yaml.*<b>nonsense</b>", cell.shown)
    (sky_home / "config.yaml").unlink()
    click(cell, kernel, "Start")
    shows(cell, "board +UP")

    click(cell, kernel, "Down")
    click(cell, kernel, "Delete")
    shows(cell, "0 clusters")
    assert sky.status() == []

    kernel.run("pass", cell_id="board")
    assert "No longer live" in cell.text
    assert "widget-view" not in str(cell.outputs)
    assert kernel.widgets == {}
