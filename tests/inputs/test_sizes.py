import re
import shutil
import subprocess
import sys

import pytest

from tests.inputs import demands, sizes
from tests.manual.pages import DOCS, ROOT

MODULES = {name: module for module in (sizes, demands) for name in module.CASES}
# By the link in each row of the table in docs/limits.md, the cases that pass its limits.
STATED = {
    "task, config or env file": ["script past 1 MiB", "deep nesting", "51,000 envs"],
    "workdir or mount": ["200 GiB workdir", "201,000 files"],
    "outputs": ["10,000 outputs", "output of 501,000 files"],
    "checkpoint": ["checkpoint of 501,000 files"],
    "secret": ["20 GiB secret"],
    "Python cell": ["variable of 8 TB"],
    "map": ["endless map", "a billion calls at once"],
    "notebook job": ["20 GiB notebook", "endless sets"],
    "`jobs launch`": ["a billion jobs"],
    "pool": ["a billion workers"],
    "optimizer": ["1,000 tasks"],
    "benchmark": ["endless candidates"],
    "catalog's": ["endless catalog"],
    "listing of a bucket": ["endless bucket"],
    "service's": ["endless clients", "body past 1 GiB"],
    "requests to a broker": ["endless requests", "endless connections"],
}


def test_each_limit_in_the_manual_has_a_case_that_passes_it():
    table = (DOCS / "limits.md").read_text().partition("\n## Sizes\n")[2].partition("\n## ")[0]
    assert set(re.findall(r"(?m)^\|[^|\[]*\[([^\]]+)\]", table)) == STATED.keys()
    assert set().union(*STATED.values()) <= MODULES.keys()


@pytest.mark.exhaustive
@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap on memory.")
@pytest.mark.parametrize("name", MODULES)
def test_a_large_input_is_read_or_refused_within_the_caps(tmp_path, name):
    command = [sys.executable, "-m", MODULES[name].__name__, name, tmp_path]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    shutil.rmtree(tmp_path)
    assert ended.returncode == 0, ended.stderr[-2000:]
    assert MODULES[name].CASES[name][1] in ended.stdout
