"""Make the pictures in docs/images from a real Lab, with real work on this machine.

From the repository's root: python -m scripts.screenshots [sidebar] [managed] [service]
"""

import math
import os
import random
import re
import socket
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from playwright.sync_api import Page, expect

import sky_jupyter as sky
from tests.support.homes import dispose_of
from tests.support.lab import Lab, dismiss_notifications, show_sidebar, write_notebook
from tests.support.services import replica_task

IMAGES = Path(__file__).parents[1] / "docs/images"
MAX_BYTES = 150_000
LOAD_SECONDS = 80
CELLS = [
    "%load_ext sky_jupyter",
    "%%sky launch -c train -n fit -i 30\nworkdir: .\nrun: python fit.py",
]
FIT = """import time
weight = 0
for epoch in range(1, 1000):
    weight -= 0.1 * 2 * (weight - 3)
    print(f"epoch {epoch:3}  loss {(weight - 3) ** 2:.4f}", flush=True)
    time.sleep(1)
"""
TRAIN = """
for epoch in $(seq $(($(cat ~/checkpoint/epoch 2>/dev/null || echo 0) + 1)) 100); do
  echo $epoch > ~/checkpoint/epoch; echo "epoch $epoch of 100"; sleep 2
done
"""
RENAME_HOST = """host => {
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    texts.currentNode.data = texts.currentNode.data.replace(new RegExp(host, 'g'), 'laptop');
  }
}"""


def sidebar(lab: Lab) -> Page:
    sky.launch(sky.Task(name="tokenize", run="true"), "prepare").wait()
    sky.stop("prepare").wait()
    sky.launch(sky.Task(name="baseline", run="true", num_nodes=2), "evaluate").wait()
    sky.autostop("evaluate", 15)
    (lab.root / "fit.py").write_text(FIT)
    write_notebook(lab.root / "train.ipynb", CELLS)
    notebook = lab.open("train.ipynb")
    page = notebook.page
    page.set_viewport_size({"width": 1200, "height": 760})
    panel = show_sidebar(page)
    notebook.run_all()
    expect(notebook.output(1)).to_contain_text("epoch  12")
    expect(panel).to_contain_text("stops in")
    notebook.save()
    return page


def managed(lab: Lab) -> Page:
    page = lab.page()
    page.set_viewport_size({"width": 1100, "height": 810})
    panel = show_sidebar(page)
    with sky.Dag() as dag:
        prepare = sky.Task("prepare", run="sleep 3; echo 'The data is ready.'")
        train, evaluate = sky.Task("train", run=TRAIN), sky.Task("evaluate", run="true")
        prepare >> train
        train >> evaluate
    job = sky.jobs.launch(dag, "digits", checkpoint="~/checkpoint")
    panel.get_by_role("button", name="digits #1").click()
    panel.get_by_role("button", name="Show the log of managed job").click()
    expect(page.locator(".sky-LogTab")).to_contain_text("epoch 5 of")
    job.recover(force=True)
    expect(page.locator(".sky-LogTab")).to_contain_text("epoch 10 of")
    return page


def service(lab: Lab) -> Page:
    sky.serve.up(replica_task("one", replicas=2), service_name="chat").wait(120)
    page = lab.page()
    page.set_viewport_size({"width": 1100, "height": 760})
    panel = show_sidebar(page)
    panel.get_by_role("button", name="chat", exact=True).click()
    panel.get_by_role("button", name="Show the traffic of chat").click()
    until = time.monotonic() + LOAD_SECONDS
    with ThreadPoolExecutor() as pool:
        senders = [pool.submit(send_waves, until) for _ in range(4)]
        sky.serve.update(replica_task("two", replicas=2), "chat").wait(120)
        for sender in senders:
            sender.result()
    expect(page.locator(".sky-Chart")).to_have_count(4)
    return page


def send_waves(until: float) -> None:
    with sky.service("chat").client() as client:
        while (now := time.monotonic()) < until:
            client.get("/", params={"wait": random.lognormvariate(-3.5, 0.5)})
            time.sleep(0.2 + 0.12 * math.sin(now / 5))


SCENES = {scene.__name__: scene for scene in (sidebar, managed, service)}


def photograph(page: Page) -> bytes:
    """With nothing in it of the machine that took it."""
    dismiss_notifications(page)
    page.mouse.move(0, 0)
    page.evaluate(RENAME_HOST, rf"\b{re.escape(socket.gethostname())}\b")
    for private in (tempfile.gettempdir(), str(Path.home()), str(Path.cwd())):
        assert private not in page.inner_text("body"), f"The page shows {private}."
    return page.screenshot()


def make(name: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        home, root = Path(folder, "home"), Path(folder, "project")
        os.environ.update(SKY_JUPYTER_HOME=str(home), LOGNAME="ada", USER="ada")
        os.environ.pop("SKY_JUPYTER_URL", None)
        root.mkdir()
        try:
            with Lab(root) as lab:
                image = photograph(SCENES[name](lab))
        finally:
            dispose_of(home)
    assert len(image) < MAX_BYTES, f"The image has {len(image)} bytes."
    (IMAGES / f"{name}.png").write_bytes(image)


if __name__ == "__main__":
    names = sys.argv[1:] or list(SCENES)
    if unknown := [name for name in names if name not in SCENES]:
        sys.exit(f"There is no picture {unknown[0]!r}. Choose from {', '.join(SCENES)}.")
    for name in names:
        make(name)
