import contextlib
import json
import os
import signal
import uuid
from types import SimpleNamespace

import pytest
import tqdm
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

import sky_jupyter as sky
from sky_jupyter import discovery
from sky_jupyter.client.client import default_client
from sky_jupyter.commands.cli import main
from sky_jupyter.python.kernels import specs
from sky_jupyter.python.kernels.listing import list_clusters_in
from tests.support.homes import take_everything_down
from tests.support.kernels import reserved_ports
from tests.support.package_index import offer_to_hosts
from tests.support.sshd import SshHosts
from tests.support.waiting import eventually

PATIENCE_SECONDS = 120


@pytest.fixture(autouse=True)
def _own_kernels(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "jupyter"))
    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(tmp_path / "runtime"))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.chdir(tmp_path)


def cli(*words):
    try:
        return main(list(words)) or 0
    except SystemExit as exit:
        return exit.code


class Kernel:
    def __init__(self, manager, client):
        self.manager, self.client = manager, client

    def run(self, code, on_text=lambda text: None, **options):
        """Return the reply's content, with all that the cell showed as `text`."""
        shown = []

        def note(message):
            content = message["content"]
            text = content.get("text") or content.get("data", {}).get("text/plain")
            shown.append(text or content.get("evalue") or "")
            on_text(shown[-1])

        reply = self.client.execute_interactive(
            code, output_hook=note, timeout=PATIENCE_SECONDS, **options
        )
        return reply["content"] | {"text": "".join(shown)}


@contextlib.contextmanager
def kernel_on(cluster, *flags):
    if flags:
        assert cli("kernel", "add", cluster, *flags) == 0
    manager = KernelManager(kernel_name=f"sky-{cluster}", config=reserved_ports())
    manager.start_kernel(kernel_id=str(uuid.uuid4()))
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(PATIENCE_SECONDS)
        yield Kernel(manager, client)
    finally:
        client.stop_channels()
        if manager.has_kernel:
            manager.shutdown_kernel()


def live_jobs():
    return default_client().queue(skip_finished=True)


def test_a_kernel_is_added_listed_and_removed_and_keeps_no_secret(monkeypatch, capsys):
    monkeypatch.setenv("TOKEN", "hunter2-hunter2")
    assert cli("kernel", "add", "Train", "--gpus", "A10:1", "--secret", "TOKEN") == 0

    spec = KernelSpecManager().get_kernel_spec("sky-train")
    assert spec.display_name == "Python on Train"
    assert "TOKEN" in spec.to_json()
    assert "hunter2" not in spec.to_json()
    assert cli("kernel", "ls") == 0
    assert "A10" in capsys.readouterr().out

    assert cli("kernel", "rm", "Train", "other") == 102
    assert cli("kernel", "rm", "Train") == 0
    assert specs.installed() == []


@pytest.mark.parametrize(
    ("words", "cause"),
    [(["task.yaml"], "cannot have `run`"), (["--secret", "TOKEN=hunter2"], "secret set TOKEN")],
)
def test_what_a_kernel_would_ignore_is_refused(tmp_path, capsys, words, cause):
    (tmp_path / "task.yaml").write_text("run: echo\n")
    assert cli("kernel", "add", "train", *words) == 2
    assert cause in capsys.readouterr().err
    assert specs.installed() == []


def test_another_programs_kernel_is_never_replaced(capsys):
    theirs = specs.users_folder() / "sky-train" / "kernel.json"
    theirs.parent.mkdir(parents=True)
    theirs.write_text("{}")
    assert cli("kernel", "add", "train", "--cpus", "1") == 2
    assert cli("kernel", "rm", "train") == 102
    assert theirs.read_text() == "{}"


def test_a_notebooks_cells_run_on_the_cluster(sky_home, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2-hunter2")
    (tmp_path / "helper.py").write_text("RATE = 1\n")
    with kernel_on("far", "--infra", "local", "--secret", "TOKEN") as kernel:
        assert sky.status() == []

        first = kernel.run("import os, helper\nprint(os.environ['TOKEN'], helper.RATE)\nkept = 7")
        assert first["text"].startswith("Starting the kernel on far.")
        assert first["text"].endswith("******** 1\n")
        assert "far" in kernel.run("os.environ['SKYPILOT_CLUSTER_INFO']")["text"]

        (tmp_path / "helper.py").write_text("RATE = 2\n")
        assert kernel.run("helper.RATE")["text"] == "2"
        asked = kernel.run(
            "input()", allow_stdin=True, stdin_hook=lambda _: kernel.client.input("y")
        )
        assert asked["text"] == "'y'"

        died = kernel.run("os.kill(os.getpid(), 9)")
        assert died["status"] == "error"
        assert "Its variables are gone" in died["text"]
        assert kernel.manager.is_alive()
        assert live_jobs() == []


@pytest.mark.exhaustive
def test_an_interrupt_keeps_the_variables_and_a_restart_does_not(sky_home):
    with kernel_on("far", "--infra", "local") as kernel:
        stopped = kernel.run(
            "import os, time\nkept = 7\nprint('looping', flush=True)\nwhile True: time.sleep(0.01)",
            lambda text: "looping" in text and kernel.manager.interrupt_kernel(),
            stop_on_error=False,
        )
        assert stopped["ename"] == "KeyboardInterrupt"
        assert kernel.run("kept")["text"] == "7"
        busy = "os.path.join(os.environ['SKY_JUPYTER_SESSION'], 'busy')"
        kernel.run(f"while not os.path.exists({busy}): time.sleep(0.01)")
        path = kernel.run(f"print({busy}, end='')")["text"]
        eventually(lambda: not os.path.exists(path))

        kernel.manager.restart_kernel()
        kernel.client.wait_for_ready(PATIENCE_SECONDS)
        assert kernel.run("kept")["ename"] == "NameError"
    eventually(lambda: live_jobs() == [])


@pytest.mark.exhaustive
def test_a_kernel_that_ended_unseen_is_replaced_only_by_the_next_cell(sky_home):
    with kernel_on("far", "--infra", "local") as kernel:
        kernel.run("kept = 7")
        sky.stop("far").wait()

        def banner():
            return kernel.client.kernel_info(reply=True)["content"]["banner"]

        eventually(lambda: "first cell" in banner())
        assert sky.status()[0].status == "STOPPED"
        again = kernel.run("'kept' in dir()")["text"]
        assert "Its variables are gone" in again
        assert again.endswith("False")

        kernel.manager.signal_kernel(signal.SIGKILL)
        kernel.manager.shutdown_kernel(now=True)
        eventually(lambda: live_jobs() == [])


@pytest.mark.exhaustive
def test_a_failed_start_is_shown_in_the_cell(sky_home, tmp_path):
    (tmp_path / "task.yaml").write_text("setup: echo no such driver; exit 3\n")
    with kernel_on("far", "task.yaml", "--infra", "local") as kernel:
        failed = kernel.run("1")
    assert failed["status"] == "error"
    assert "no such driver" in failed["text"]

    specs.install(specs.RemoteKernel("gone"))
    with kernel_on("gone") as kernel:
        assert "There is no cluster 'gone'" in kernel.run("1")["text"]
    assert [cluster.name for cluster in sky.status()] == ["far"]


@pytest.mark.parametrize("answer", ["<html>Log in</html>", '{"status": "ok"}', "[{}]"])
def test_a_strange_answer_for_the_broker_hides_no_local_kernel(monkeypatch, answer):
    monkeypatch.setattr(discovery, "remote_broker", lambda: "a proxy")
    connection = SimpleNamespace(peek=lambda path, seconds: json.loads(answer))
    client = SimpleNamespace(connection=connection)
    monkeypatch.setattr("sky_jupyter.client.client.default_client", lambda: client)
    manager = KernelSpecManager()
    list_clusters_in(manager)
    assert "python3" in manager.get_all_specs()


@pytest.mark.exhaustive
def test_a_server_lists_the_clusters_that_exist(sky_home):
    manager = KernelSpecManager()
    list_clusters_in(manager)
    sky.launch(sky.Task(resources=sky.Resources(infra="local")), "far").wait()
    assert manager.get_all_specs()["sky-far"]["spec"]["display_name"] == "Python on far"
    sky.down("far").wait()
    assert "sky-far" not in manager.get_all_specs()


@pytest.mark.exhaustive
def test_a_cluster_is_picked_as_the_kernel_in_lab(sky_home, tmp_path):
    from playwright.sync_api import expect

    from tests.support.lab import Lab, write_notebook

    sky.launch(sky.Task(resources=sky.Resources(infra="local")), "far").wait()
    cells = [
        "import os\nos.environ['SKYPILOT_CLUSTER_INFO']",
        "import matplotlib.pyplot as plt\nplt.plot([1, 2]);",
        "import ipywidgets\nipywidgets.Button(description='Remote')",
    ]
    write_notebook(tmp_path / "a.ipynb", cells)
    with Lab(tmp_path) as lab:
        notebook = lab.open("a.ipynb")
        notebook.command("notebook:change-kernel")
        notebook.page.locator(".jp-Dialog select").select_option(label="Python on far")
        notebook.page.locator(".jp-Dialog .jp-mod-accept").click()
        expect(notebook.page.locator(".jp-Toolbar-kernelName")).to_have_text("Python on far")
        notebook.wait_for_kernel()
        notebook.run_all()
        expect(notebook.output(0)).to_contain_text('"cluster_name": "far"')
        expect(notebook.output(1).locator("img")).to_be_visible()
        expect(notebook.output(2).get_by_role("button", name="Remote")).to_be_visible()
    eventually(lambda: live_jobs() == [])


@pytest.mark.exhaustive
def test_over_ssh_a_cell_gets_its_packages_and_outlives_the_broker(tmp_path, own_home):
    with SshHosts(tmp_path, 1) as hosts:
        hosts.register("rack")
        envs = offer_to_hosts(hosts, ["tqdm"], as_wheels=True, tools=("ipykernel", "cloudpickle"))
        flags = [f"--env={name}={value}" for name, value in envs.items()]
        with kernel_on("far", "--infra", "ssh/rack", "--cpus", "1+", *flags) as kernel:
            assert kernel.run("import time")["status"] == "ok"
            assert tqdm.__version__ in kernel.run("import tqdm\nprint(tqdm.__version__)")["text"]

            stops = [default_client().api_stop]
            counted = kernel.run(
                "for n in range(100): print(n, flush=True); time.sleep(0.05)",
                lambda text: text and stops and stops.pop()(),
            )
            numbers = [line for line in counted["text"].splitlines() if line.isdigit()]
            assert numbers == [str(n) for n in range(100)]
        take_everything_down(own_home)
