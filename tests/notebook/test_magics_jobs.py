"""The magics in a real kernel, against a real broker and local clusters."""

import json

import pytest

from tests.support.kernels import Kernel


@pytest.fixture
def kernel(sky_home, tmp_path):
    with Kernel(tmp_path, env={"JPY_SESSION_NAME": str(tmp_path / "study.ipynb")}) as kernel:
        kernel.run("%load_ext sky_jupyter")
        yield kernel


def listed(kernel, verb, field):
    return [row[field] for row in json.loads(kernel.run(f"%sky {verb} --json").text)]


def test_cells_with_no_cluster_share_the_notebooks_own(kernel):
    kernel.run("x = 'from python'")
    launched = kernel.run(
        "%%sky launch --env A=$x\nsetup: echo kept > ~/f\nrun: echo $A, ${x:-bare}"
    )
    assert "from python, bare" in launched.text
    assert "kept" in kernel.run("%%sky exec\ncat ~/f").text
    (name,) = listed(kernel, "status", "name")
    assert name.startswith("study-")
    assert "a  b 0" in kernel.run(f"%sky exec {name} x='a  b'; echo \"$x\" $?").text

    status = kernel.run("%sky status -v study-??????")
    assert f">{name}</td>" in status.html
    assert f"%sky exec {name} " in status.text
    assert "is deleted" in kernel.run("%sky down").text
    assert kernel.run("%sky status").text == "No clusters.\n"


def test_a_failed_job_stops_the_notebook_but_a_look_at_its_log_does_not(kernel):
    failed = kernel.run("%%sky launch -c nb\necho oops; exit 3")
    assert failed.error["ename"] == "JobFailed"
    assert "Run: %sky logs nb 1" in failed.text
    assert ".py" not in failed.text
    look = kernel.run("%sky logs nb --no-follow")
    assert (look.error, "oops" in look.text) == (None, True)


def test_an_interrupted_cell_attaches_again_unless_told_otherwise(kernel):
    body = "echo $((40 + 2)) begun; sleep 600"
    cell = kernel.start(f"%%sky launch -c nb\n{body}", cell_id="c")
    cell.wait_for("42 begun")
    kernel.interrupt()
    assert cell.result().error["ename"] == "KeyboardInterrupt"
    assert "%sky cancel nb 1" in cell.text

    kernel.run(f"%%sky launch -c nb -d\n{body}", cell_id="c")
    assert listed(kernel, "queue", "id") == [1]
    kernel.run(f"%%sky launch -c nb -d --rerun\n{body}", cell_id="c")
    assert sorted(listed(kernel, "queue", "id")) == [1, 2]
    assert kernel.run("%%sky launch -c nb --replace\necho edited", cell_id="c").error is None
    assert kernel.run("%sky logs nb 2").error["ename"] == "JobCancelled"


def test_a_secret_goes_from_the_kernel_to_the_job_and_into_no_output(kernel):
    kernel.run("import os; os.environ['NB_A'] = 'hunter2-a'; token = 'hunter2-bb'")
    cells = [
        kernel.run("%sky secret set NB_B=$token"),
        kernel.run(
            "%%sky launch --secret NB_A\nsecrets: {NB_B: }\nrun: echo ${#NB_A},${#NB_B} $NB_A"
        ),
        kernel.run("%sky status -v\n%sky secret ls\n%sky queue --json"),
    ]
    assert "9,10" in cells[1].text
    assert "Warning" not in cells[0].text
    assert "hunter2" not in str([cell.messages for cell in cells])
    assert "typed in this cell" in kernel.run("%sky secret set NB_B typed-out").text
    assert kernel.run("%sky secret rm NB_B").error is None
