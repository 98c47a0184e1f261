"""The spot example ends with an unbroken run's weights, whatever becomes of its machines."""

import contextlib
import json
import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import sky_jupyter as sky
from tests.support.examples import Examples
from tests.support.homes import processes_of
from tests.support.waiting import eventually, is_running

pytestmark = [pytest.mark.journey, pytest.mark.timeout(600)]

EPOCHS = 30
# The script saves every 5 epochs. An attempt that is to be lost stalls 2 epochs after saving.
SAVED, REACHED = 5, 7
PATIENCE_SECONDS = 180


def without_setup(source):
    """A local node has the kernel's packages, and pip would take seconds to find that out."""
    return re.sub(r"(?m)^setup: .*\n", "", source)


class Training:
    """The spot notebook, run in a thread while the test takes its machines away."""

    def __init__(self, examples):
        self.examples = examples
        self._additions = ""

    def send_numpy(self, folder):
        """For machines that have no internet. It is the kernel's version, so as to round alike."""
        ask = ["/usr/bin/python3", "-c", "import sys; print('%d.%d' % sys.version_info[:2])"]
        version = subprocess.check_output(ask, text=True).strip()
        self.examples.download_wheels("network", version, folder, f"numpy=={np.__version__}")
        self._additions = f"\nfile_mounts: {json.dumps({'~/wheels': str(folder)})}"

    def run(self, *blows):
        """Each blow falls on one attempt, once its checkpoint is kept and it has done more."""
        self._stall_first(len(blows))
        sky.api_start()
        with ThreadPoolExecutor(1) as pool:
            self._running = pool.submit(self.examples.execute, "spot", self._edit)
            try:
                for number, blow in enumerate(blows, 1):
                    self._wait_until_stalled(number)
                    blow()
                _, self.text = self._running.result(PATIENCE_SECONDS)
            except BaseException:
                # Or the cell would follow its job for ever.
                sky.jobs.cancel(all=True)
                raise
        return sky.jobs.get(1)

    def assert_as_if_unbroken(self, job, losses):
        assert "Largest difference: 0.0\n" in self.text["compare"]
        assert (job.status, job.info.recoveries) == ("SUCCEEDED", losses)
        assert job.info.lost_seconds > 0
        assert sky.status() == []
        starts = [lost * SAVED for lost in range(losses + 1)]
        ends = [*(start + REACHED for start in starts[:-1]), EPOCHS]
        wanted = [n for start, end in zip(starts, ends, strict=True) for n in range(start, end)]
        for log in (job.logs(), self.text["launch"]):
            epochs = re.findall(r"epoch (\d+)  test accuracy (\S+)", log)
            assert [int(epoch) - 1 for epoch, _ in epochs] == wanted
            assert float(epochs[-1][1]) > 0.95
        assert f"{losses} recoveries" in self.text["timeline"]
        assert re.search(r"digits .*SUCCEEDED", self.text["queue"])

    def _edit(self, source):
        if not self._additions or not source.startswith("%%sky"):
            return without_setup(source)
        return source.replace("pip install", "pip install --no-index -f ~/wheels") + self._additions

    def _stall_first(self, attempts):
        script = self.examples.folder / "network/train.py"
        stalls = f"start < {attempts * SAVED} and state['epoch'] == start + {REACHED}"
        source = script.read_text().replace("\nwhile ", "\nstart = int(state['epoch'])\nwhile ")
        script.write_text(source.replace("(args.pause)", f"(3600 * int(args.pause and {stalls}))"))

    def _wait_until_stalled(self, number):
        def is_stalled():
            assert not self._running.done(), self._running.result()[1]
            jobs = sky.jobs.queue()
            attempts = jobs[0].stages[0].attempts if jobs else []
            if len(attempts) < number or attempts[number - 1].checkpoint_at is None:
                return False
            return f"epoch {(number - 1) * SAVED + REACHED} " in sky.jobs.get(1).logs()

        eventually(is_stalled, PATIENCE_SECONDS)


@pytest.fixture
def examples(own_home, tmp_path, monkeypatch):
    return Examples(tmp_path, monkeypatch)


@pytest.fixture
def training(examples):
    return Training(examples)


def save_checkpoints_sooner(home, **settings):
    home.mkdir(mode=0o700, exist_ok=True)
    config = {"jobs": {"checkpoint_quiet_seconds": 0.3}, **settings}
    (home / "config.yaml").write_text(json.dumps(config))


def outcomes(job):
    return [attempt.outcome for attempt in job.info.stages[0].attempts]


def kill_broker():
    pid = sky.api_start().pid
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: not is_running(pid))


@pytest.mark.exhaustive
def test_three_preemptions_and_a_broker_restart_change_no_weight(
    oci_cloud, training, own_home, tmp_path, monkeypatch
):
    oci_cloud.install(own_home)
    save_checkpoints_sooner(own_home, **oci_cloud.settings)
    training.send_numpy(tmp_path / "wheels")
    monkeypatch.setenv("OCI_CONFIG_FILE", str(oci_cloud.config_file))
    monkeypatch.setenv("NO_PROXY", "*")
    assert sky.check("oci")[0].status == "enabled"

    def preempt():
        [instance] = oci_cloud.instances()
        oci_cloud.preempt(instance.id)

    def preempt_with_the_broker_dead():
        kill_broker()
        preempt()

    job = training.run(preempt, preempt_with_the_broker_dead, preempt)

    training.assert_as_if_unbroken(job, 3)
    assert outcomes(job) == ["PREEMPTED"] * 3 + ["SUCCEEDED"]
    made = oci_cloud.instances(live=False)
    assert [(bool(each.preemptible), each.live) for each in made] == [(True, False)] * 4
    assert job.info.settled_usd == pytest.approx(sum(it.cost_usd for it in sky.cost_report()))
    assert job.info.settled_usd > 0


@pytest.mark.exhaustive
def test_a_deleted_pod_changes_no_weight(kube_space, training, own_home, tmp_path, monkeypatch):
    if kube_space.kube.is_real or not kube_space.kube.isolated:
        pytest.skip("The wheels are for the stand-in's pods, which need homes of their own.")
    save_checkpoints_sooner(own_home)
    training.send_numpy(tmp_path / "wheels")
    monkeypatch.setenv("KUBECONFIG", str(kube_space.kubeconfig))
    assert sky.check("k8s")[0].status == "enabled"

    def delete_pod():
        [pod] = kube_space.pods()
        kube_space.kubectl("delete", "pod", pod["metadata"]["name"], "--wait=false")

    job = training.run(delete_pod)

    training.assert_as_if_unbroken(job, 1)
    assert outcomes(job) == ["PREEMPTED", "SUCCEEDED"]
    eventually(lambda: kube_space.objects() == [])


def test_a_killed_local_node_changes_no_weight(training, own_home):
    save_checkpoints_sooner(own_home)

    def kill_node():
        broker = sky.api_start().pid
        on_node = [each for each in processes_of(own_home) if each.pid != broker]
        for action in (psutil.Process.suspend, psutil.Process.kill):
            for process in on_node:
                with contextlib.suppress(psutil.NoSuchProcess):
                    action(process)

    job = training.run(kill_node)

    training.assert_as_if_unbroken(job, 1)
    assert outcomes(job) == ["NODE_FAILED", "SUCCEEDED"]


@pytest.mark.exhaustive
def test_three_stages_hand_their_files_along_through_a_bucket(examples):
    _, text = examples.execute("pipeline", without_setup)

    told = r"(?s)Wrote 1347 images.*Fitted 1347 images.*Test accuracy: (\S+)"
    accuracy = float(re.search(told, text["launch"])[1])
    assert accuracy > 0.97
    assert f"Right: {round(accuracy * 450)} of 450" in text["scores"]
    assert "model.pkl" in text["objects"]
    stages = sky.jobs.get(1).info.stages
    assert [stage.name for stage in stages] == ["prepare", "train", "evaluate"]
    assert len({attempt.cluster for stage in stages for attempt in stage.attempts}) == 3
    assert (sky.status(), sky.storage_ls()) == ([], [])
