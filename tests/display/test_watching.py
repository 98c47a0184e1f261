import itertools
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.kernels import Kernel, visible_text

ROOT = Path(__file__).parents[2]
IMPORT = "from tests.display.scripted_job import *"
WIDGET = "application/vnd.jupyter.widget-view+json"


@pytest.fixture(scope="module")
def shared_kernel():
    with Kernel(ROOT) as kernel:
        assert kernel.run(f"import os, time\n{IMPORT}").error is None
        yield kernel


@pytest.fixture
def kernel(shared_kernel, tmp_path):
    shared_kernel.run(f"os.chdir({str(tmp_path)!r})")
    return shared_kernel


def buttons(kernel):
    states = kernel.widgets.values()
    return [state["description"] for state in states if state["_model_name"] == "ButtonModel"]


def test_a_finished_job_is_saved_as_plain_html_and_text(kernel):
    cell = kernel.run(r"""
steps = [dict(notes=["Setup ran."]), b"\x1b[32mok\x1b[0m\n 1%\r100%"]
job = ScriptedJob(steps, [Notice("To delete it:", ["down", "train"])], name="fit")
watch_job(job)""")
    (output,) = cell.outputs
    assert set(output["data"]) == {"text/plain", "text/html"}
    notice, phase, *rest = cell.text.splitlines()
    assert notice == "To delete it: %sky down train"
    assert phase.startswith("Job 7 (fit) on train: SUCCEEDED, ")
    assert rest[:5] == ["Setup ran.", "ok", "100%", "", "Where: cluster train, 1 node"]
    assert all(text in visible_text(cell.html) for text in ["SUCCEEDED", notice, *rest])
    assert kernel.run("job.seen").text == "True\n"


def test_the_end_of_a_burst_shows_while_the_job_is_silent(kernel, tmp_path):
    cell = kernel.start(r"watch_job(ScriptedJob([b'a\n', b'b\n', b'last', silent_until('go')]))")
    cell.wait_for("last")
    assert "Interrupt stops the watching" in cell.shown
    assert buttons(kernel) == []
    # What a save at this moment would hold.
    assert WIDGET in cell.outputs[0]["data"]
    assert "%sky logs train 7" in cell.text
    (tmp_path / "go").touch()
    assert cell.result().error is None


def test_the_first_output_is_painted_before_the_next_is_read(kernel):
    cell = kernel.run(r"""
watch_job(ScriptedJob([dict(status="RUNNING"), b"first", lambda: display("next")]))""")
    contents = [str(message["content"]) for message in cell.messages[2:]]
    before = itertools.takewhile(lambda content: "'next'" not in content, contents)
    assert any("first\\n</pre>" in content for content in before)


@pytest.mark.parametrize(
    ("status", "error"), [("FAILED", "JobFailed"), ("CANCELLED", "JobCancelled")]
)
def test_a_job_that_does_not_succeed_stops_run_all(kernel, status, error):
    job = f"ScriptedJob([b'the cause', dict(status={status!r}, reason='Why.')])"
    cell = kernel.run(f"watch_job({job})")
    assert cell.error["ename"] == error
    assert "the cause" in cell.html
    assert f"{status} (Why.)" in cell.text
    assert kernel.run(f"watch_job({job}, raise_on_failure=False)").error is None
    assert kernel.run(f"show_live({job})").error is None


def test_an_interrupt_stops_the_watching_and_not_the_job(kernel, tmp_path):
    cell = kernel.start("job = ScriptedJob([b'so far', silent_until('never')]); watch_job(job)")
    cell.wait_for("so far")
    kernel.interrupt()
    assert cell.result().error["ename"] == "KeyboardInterrupt"
    assert cell.error["traceback"][1:] == [
        "Watch it: %sky logs train 7",
        "Cancel it: %sky cancel train 7",
    ]
    assert "so far" in cell.html
    assert WIDGET not in cell.outputs[0]["data"]
    assert not (tmp_path / "cancelled").exists()
    assert kernel.run("job.seen").text == "False\n"


def test_reconnecting_shows_only_while_it_lasts(kernel, tmp_path):
    steps = "[Reconnecting('no answer'), silent_until('back'), b'more', silent_until('end')]"
    cell = kernel.start(f"watch_job(ScriptedJob({steps}))")
    cell.wait_for("Reconnecting to the broker (no answer)")
    (tmp_path / "back").touch()
    cell.wait_until(lambda: "Reconnecting" not in str(kernel.widgets))
    (tmp_path / "end").touch()
    assert "Reconnecting" not in cell.result().text


def test_a_detached_job_stays_live_and_can_be_cancelled(kernel, tmp_path):
    steps = "[silent_until('go'), b'later', silent_until('cancelled')]"
    cell = kernel.run(f"job = ScriptedJob({steps}); watch_job(job, detach=True)")
    (tmp_path / "go").touch()
    cell.wait_for("later")

    kernel.run("job.cancel_error = BrokerUnavailable('It is away.')")
    kernel.click("Cancel")
    cell.wait_for("Could not cancel the job. It is away.")

    kernel.run("job.cancel_error = None")
    kernel.click("Cancel")
    cell.wait_until(lambda: "CANCELLED" in cell.text and not buttons(kernel))
    assert cell.error is None


def test_losing_the_broker_keeps_the_log_and_says_so(kernel):
    job = "ScriptedJob([b'so far', BrokerUnavailable('It is away.')])"
    blocking = kernel.run(f"watch_job({job})")
    assert blocking.error["ename"] == "BrokerUnavailable"
    assert "so far" in blocking.html

    detached = kernel.run(f"show_live({job})")
    detached.wait_until(lambda: "It is away." in detached.text)
    assert "so far" in detached.html
    assert "%sky logs train 7" in detached.text


def test_the_log_so_far_is_not_taken_for_the_end(kernel):
    cell = kernel.run("job = ScriptedJob([b'so far']); watch_job(job, follow=False)")
    assert cell.error is None
    assert "LAST SEEN RUNNING" in cell.html
    assert kernel.run("job.seen").text == "False\n"


def test_ten_thousand_separate_lines_are_batched_and_all_saved(kernel):
    cell = kernel.run(r"""
lines = (item for number in range(1, 10_001) for item in (b"%d\n" % number, None))
watch_job(ScriptedJob(lines))""")
    assert cell.text.splitlines()[1:-4] == [str(number) for number in range(1, 10_001)]
    assert len(cell.messages) < 500


def test_a_million_lines_are_saved_as_their_ends(kernel):
    cell = kernel.run(r"watch_job(ScriptedJob([b'first\n', *[b'x\n' * 10_000] * 100, b'last']))")
    lines = cell.text.splitlines()
    assert (lines[1], lines[-5]) == ("first", "last")
    assert lines[2001].startswith("… 988,002 lines left out.")
    assert "jupyter sky logs train 7" in lines[2001]
    assert lines[2001].replace("`", "") in visible_text(cell.html)


def test_a_reloaded_page_gets_the_end_through_the_widgets(kernel):
    kernel.run("watch_job(ScriptedJob([b'a', b'b', b'c: the very end'], id=4242))")
    values = [visible_text(state.get("value", "")) for state in kernel.widgets.values()]
    assert "SUCCEEDED Job 4242 on train " in values
    assert "\nabc: the very end\n" in values


def test_the_widgets_of_old_jobs_are_closed(kernel):
    code = "for _ in range(21): watch_job(ScriptedJob([b'a']))"
    kernel.run(code)
    count = len(kernel.widgets)
    kernel.run(code)
    assert len(kernel.widgets) == count


def test_a_quick_upload_shows_nothing(kernel):
    cell = kernel.run("with upload_progress() as progress: progress('workdir', 1, 2)")
    assert (cell.outputs, cell.error) == ([], None)


def test_a_slow_upload_shows_a_bar_and_then_removes_it(kernel, tmp_path):
    cell = kernel.start("""
with upload_progress() as progress:
    progress("<data>", 2_500_000, 10_000_000)
    silent_until("done")()""")
    cell.wait_for("2.5 of 10.0 MB")
    assert "Uploading <data>" in visible_text(cell.html)
    (tmp_path / "done").touch()
    assert (cell.result().text, cell.html) == ("", "")


def test_without_a_notebook_the_log_streams_as_text():
    code = rf"""{IMPORT}
steps = [dict(notes=["Setup ran."]), b"\x1b[1m\xe2\x96", b"\x88", Reconnecting("away"), b"end"]
watch_job(ScriptedJob(steps, [Notice("A notice.")]))
watch_job(ScriptedJob([silent_until("never")]), detach=True)"""
    done = subprocess.run(
        [sys.executable, "-X", "utf8", "-c", code], cwd=ROOT, capture_output=True, encoding="utf-8"
    )
    lines = done.stdout.splitlines()
    assert lines[:6] == [
        "A notice.",
        "Job 7 on train: RUNNING",
        "Setup ran.",
        "\x1b[1m█",
        "Reconnecting to the broker (away). The job goes on.",
        "end",
    ]
    assert lines[6].startswith("Job 7 on train: SUCCEEDED")
    assert lines[-1] == "Cancel it: %sky cancel train 7"
