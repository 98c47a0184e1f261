import importlib
import sys

import pytest

from sky_jupyter.python import modules
from tests.support.two_namespaces import RemoteFailure

HELPER = """
from toolbox.rates import RATE
def rate(): return RATE
class Net:
    def name(self): return {name!r}
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    (folder / "toolbox").mkdir(parents=True)
    (folder / "toolbox" / "__init__.py").write_text("def unused():\n    import yaml\n")
    (folder / "toolbox" / "rates.py").write_text("RATE = 1\n")
    (folder / "toolbox" / "words.txt").write_text("data")
    (folder / "helper.py").write_text(HELPER.format(name="old"))
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield folder
    for name in ("helper", "toolbox", "toolbox.rates"):
        sys.modules.pop(name, None)


def test_only_the_users_own_modules_are_local(project):
    assert set(modules.survey(["helper"])) == {"helper", "toolbox", "yaml"}
    assert "toolbox/words.txt" in modules.find_local("toolbox").files
    (project / "vendored.py").touch()
    (project / "vendored-1.dist-info").mkdir()
    (project / "vendored-1.dist-info" / "RECORD").write_text("vendored.py,,\n")
    importlib.invalidate_caches()
    for name in ("vendored", "yaml", "json", "sys", "math", "no_such_module"):
        assert modules.find_local(name) is None


def test_an_edit_reaches_functions_instances_and_subclasses_on_the_next_run(pair, project):
    pair.local("from helper import rate, Net\nclass Mine(Net): pass")
    assert "toolbox/rates.py" in pair.remote("net, mine = Net(), Mine(); net.steps = 3").files
    assert pair.remote("rate()").files == []

    (project / "toolbox" / "rates.py").write_text("RATE = 2\n")
    assert pair.value("rate()") == 2
    (project / "helper.py").write_text(HELPER.format(name="new"))
    assert pair.value("net.name(), mine.name(), net.steps") == ("new", "new", 3)
    assert pair.value("isinstance(net, Net)")


def test_a_name_imported_before_a_local_reload_runs_the_new_code(pair, project):
    pair.local("from helper import Net\nnet = Net()")
    (project / "helper.py").write_text(HELPER.format(name="new"))
    importlib.reload(sys.modules["helper"])
    assert pair.value("net.name()") == "new"


def test_a_broken_edit_shows_its_error_and_costs_no_variable(pair, project):
    pair.remote("import helper; net = helper.Net()")
    (project / "helper.py").write_text("def (")
    with pytest.raises(RemoteFailure, match="SyntaxError"):
        pair.remote("net")
    (project / "helper.py").write_text(HELPER.format(name="new"))
    assert pair.value("net.name(), helper.rate()") == ("new", 1)


def test_undoing_a_broken_edit_reaches_the_cluster(pair, project):
    pair.remote("import helper; net = helper.Net()")
    (project / "helper.py").write_text("def (")
    with pytest.raises(RemoteFailure, match="SyntaxError"):
        pair.remote("net")
    (project / "helper.py").write_text(HELPER.format(name="old"))
    assert pair.value("__import__('helper').rate()") == 1


def test_a_deleted_file_is_gone_there_too(pair, project):
    pair.remote("import toolbox.rates")
    (project / "toolbox" / "rates.py").unlink()
    with pytest.raises(RemoteFailure, match="No module named"):
        pair.remote("import toolbox.rates")
    assert pair.remote("1").frozen is None


def test_data_that_does_not_fit_is_named(pair, project):
    with (project / "toolbox" / "weights.bin").open("wb") as sparse:
        sparse.truncate(modules.MAX_DATA_BYTES)
    shipment = pair.remote("import toolbox")
    assert "toolbox/words.txt" in shipment.files
    assert [note.split()[0] for note in shipment.notes] == ["toolbox/weights.bin"]
