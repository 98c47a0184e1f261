"""Tab on a `%sky` line, through IPython's own completer."""

import sys

import pytest
from IPython.core.completer import provisionalcompleter
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from sky_jupyter.client import Client, default_client
from sky_jupyter.notebook import extension
from sky_jupyter.spec import Task
from tests.support.waiting import eventually


@pytest.fixture
def tab(tmp_path, monkeypatch):
    """Return the lines that Tab offers to turn a line into."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    # A shell of our own would otherwise take this module's place for good.
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    config = Config({"HistoryManager": {"enabled": False}, "Completer": {"use_jedi": False}})
    shell = InteractiveShell(config=config, user_ns={"learning_rate": 1})
    extension.load(shell)

    def press(text):
        with provisionalcompleter():
            found = shell.Completer.completions(text, len(text))
            return sorted(text[: each.start] + each.text for each in found)

    yield press
    shell.cleanup()


@pytest.mark.parametrize(
    ("typed", "endings"),
    [
        ("%sky st", ["art", "atus", "op", "orage"]),
        ("%%sky la", ["unch"]),
        ("%sky jobs launch --chec", ["kpoint"]),
        ("%sky secret ", ["ls", "rm", "set"]),
        ("%sky help api st", ["art", "atus", "op"]),
        ("%%sky launch --gp", ["us"]),
        ("%%sky launch -c a --no-", ["autostop", "setup", "use-spot"]),
        ("%%sky launch --re", ["gion", "place", "run", "try-until-up"]),
        ("for i in x:\n    %sky status -o ", ["json", "table"]),
        ("%sky status --output=j", ["son"]),
        ("%%sky python --out a,learning_r", ["ate"]),
        ("%sky launch -c a tr", ["ain.yaml", "ials/"]),
        ("%sky launch --env RATE=$learning_r", ["ate"]),
        ("%sky status\nlearning_r", ["ate"]),
    ],
)
def test_tab_completes_what_may_come_next(tab, tmp_path, typed, endings):
    (tmp_path / "train.yaml").touch()
    (tmp_path / "train.py").touch()
    (tmp_path / "trials").mkdir()
    assert tab(typed) == [typed + ending for ending in endings]


def test_tab_offers_cluster_names_wherever_one_fits(sky_home, tab, monkeypatch):
    default_client().launch(Task(run="true"), "tab-one.x")
    # Tab gives a busy broker one second, and then offers no name.
    names = eventually(lambda: default_client().words("/clusters", "name"))
    monkeypatch.setattr(Client, "words", lambda *_: names)
    for typed in ("%sky down tab-", "%%sky launch -c ta", "%sky exec -d ", "%sky logs --tail 5 "):
        assert typed.rpartition(" ")[0] + " tab-one.x" in tab(typed)
    assert "%sky logs a tab-one.x" not in tab("%sky logs a tab")


@pytest.mark.exhaustive
def test_tab_offers_managed_jobs_by_id_and_by_name(sky_home, tab):
    job = default_client().managed.launch(Task(run="true"), "tab-managed")
    assert f"%sky jobs cancel {job.id}" in tab("%sky jobs cancel ")
    assert tab("%sky jobs logs -n tab-m") == ["%sky jobs logs -n tab-managed"]


def test_tab_starts_no_broker(tab, tmp_path, monkeypatch):
    monkeypatch.setenv("SKY_JUPYTER_HOME", str(tmp_path / "home"))
    assert "%sky down --all" in tab("%sky down ")
    assert default_client().api_info() is None
