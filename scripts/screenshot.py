"""Make docs/images/sidebar.png from a real Lab, with real jobs on this machine.

Run it from the repository's root: python -m scripts.screenshot
"""

import os
import tempfile
from pathlib import Path

from playwright.sync_api import expect

import sky_jupyter as sky
from tests.support.homes import dispose_of
from tests.support.lab import Lab, Notebook, show_sidebar, write_notebook

IMAGE = Path(__file__).parents[1] / "docs/images/sidebar.png"
MAX_BYTES = 250_000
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


def start_other_work() -> None:
    sky.launch(sky.Task(name="tokenize", run="true"), "prepare").wait()
    sky.stop("prepare").wait()
    sky.launch(sky.Task(name="baseline", run="true", num_nodes=2), "evaluate").wait()
    sky.autostop("evaluate", 15)


def photograph(notebook: Notebook) -> bytes:
    page = notebook.page
    page.set_viewport_size({"width": 1200, "height": 720})
    sidebar = show_sidebar(page)
    notebook.run_all()
    expect(notebook.output(1)).to_contain_text("epoch   8")
    expect(sidebar).to_contain_text("stops in")
    expect(page.locator(".Toastify__toast")).to_have_count(0)
    page.evaluate("jupyterapp.shell.currentWidget.context.save()")
    for private in (str(notebook.path.parent), str(Path.home()), os.uname().nodename):
        assert private not in page.inner_text("body"), f"The page shows {private}."
    return page.screenshot()


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        home, root = Path(name, "home"), Path(name, "project")
        os.environ["SKY_JUPYTER_HOME"] = str(home)
        os.environ.pop("SKY_JUPYTER_URL", None)
        root.mkdir()
        (root / "fit.py").write_text(FIT)
        write_notebook(root / "train.ipynb", CELLS)
        try:
            start_other_work()
            with Lab(root) as lab:
                image = photograph(lab.open("train.ipynb"))
        finally:
            dispose_of(home)
    assert len(image) < MAX_BYTES, f"The image has {len(image)} bytes."
    IMAGE.write_bytes(image)


if __name__ == "__main__":
    main()
