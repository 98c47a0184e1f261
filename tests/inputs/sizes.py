"""Large inputs. Run as a program, it reads one of them under caps on memory and CPU time."""

import itertools
import json
import os

from node_runtime.files.scanner import walk
from sky_jupyter.client.ignore import IgnoreRules
from sky_jupyter.client.upload_limits import list_within_limits
from sky_jupyter.commands.secret_input import read_secret_file
from sky_jupyter.pools import PoolRequest
from sky_jupyter.providers.catalog import Catalogs
from sky_jupyter.python.notebook_jobs import parameters
from sky_jupyter.python.notebook_jobs.document import Document
from sky_jupyter.server.bodies import read_body
from sky_jupyter.spec import load_config, load_task_file, read_env_file
from tests.catalog.price_files import HEADER
from tests.inputs.caps import READ, run_capped
from tests.inputs.formats import FORMATS, NOTEBOOK

MIB = 1 << 20


def lines(template, count):
    return "".join(template.replace("#", str(number)) for number in range(count))


def file(name, make):
    return lambda home: FORMATS[name].read(home, make())


def task(make):
    return file("task", make)


def huge(name, read):
    def run(home):
        (path := home / name).parent.mkdir(exist_ok=True)
        path.touch()
        os.truncate(path, 20 << 30)
        read(path)

    return run


def catalog(rows):
    def run(home):
        (home / "aws").mkdir()
        (home / "aws/vms.csv").write_text(f"{HEADER}\n{''.join(rows())}")
        Catalogs(home).get("aws")

    return run


def rows(count):
    for n in range(count):
        shape = f"type-{n % 9000}.large,A10,1,16,64,{'A10 ' * 10}"
        yield f"{shape},1.{n:06},0.{n:06},region-{n // 9000},zone-a\n"


def notebook(**cell):
    return json.dumps(NOTEBOOK | {"cells": [NOTEBOOK["cells"][0] | cell]})


def sweep(sets):
    def run(home):
        (home / "run.ipynb").write_text(notebook())
        parameters.checked(Document.read(home / "run.ipynb"), sets())

    return run


def workdir(count, patterns=""):
    def run(home):
        (home / ".skyignore").write_text(patterns)
        for number in range(count):
            if number % 1000 == 0:
                (folder := home / str(number)).mkdir()
                (first := folder / "first.py").touch()
            else:
                os.link(first, folder / f"{number}.py")
        found = walk(str(home), IgnoreRules(str(home), "").select)
        list_within_limits(found, subject="It", max_files=200_000, max_bytes=MIB)

    return run


def kubeconfig(count):
    contexts = lines("- {name: c#, context: {cluster: c#}}\n", count)
    settings = f"server: 'https://c#', certificate-authority-data: {'A' * 1500}"
    clusters = lines(f"- {{name: c#, cluster: {{{settings}}}}}\n", count)
    return f"current-context: c1\ncontexts:\n{contexts}clusters:\n{clusters}"


def body(_):
    read_body(PoolRequest, json.dumps({"name": "a", "hosts": ["x" * 996] * 96_000}).encode(), None)


def candidates(count):
    return "resources:\n  any_of:\n" + lines("  - cpus: 1#\n", count)


def hooks(count):
    return "config:\n  hooks:\n" + lines("  - run: echo #\n", count)


_LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(25))
_OUTPUT = {"output_type": "stream", "name": "stdout", "text": "x" * MIB}
_LONG = f"envs:\n  A: &a {'x' * 500_000}\n"

# Each with words that the outcome has.
CASES = {
    "script of 1 MiB": (task(lambda: "run: ".ljust(MIB, "x")), READ),
    "script past 1 MiB": (task(lambda: "run: ".ljust(MIB + 1, "x")), "1 MiB"),
    "49,000 envs": (task(lambda: "envs:\n" + lines("  A#: 1.10\n", 49_000)), READ),
    "51,000 envs": (task(lambda: "envs:\n" + lines("  A#: x\n", 51_000)), "50,000"),
    "10,000 mounts": (task(lambda: "file_mounts:\n" + lines("  /d#: s3://b-#\n", 10_000)), READ),
    "30,000 ports": (task(lambda: f"resources:\n  ports: [{lines('#1,', 6000) * 5}]"), READ),
    "1,000 candidates": (task(lambda: candidates(1000)), READ),
    "10,000 candidates": (task(lambda: candidates(10_000)), "1,000"),
    "32 hooks": (task(lambda: hooks(32)), READ),
    "10,000 hooks": (task(lambda: hooks(10_000)), "32"),
    "5,000 stages": (task(lambda: lines("---\nname: s#\nrun: echo\n", 5000)), READ),
    "deep nesting": (task(lambda: "[" * MIB), "32 levels"),
    "aliases of values": (task(lambda: _LAUGHS), "50,000"),
    "aliases of text": (task(lambda: _LONG + lines("  B#: *a\n", 9000)), "4 MiB"),
    "variables of text": (task(lambda: f"{_LONG}workdir: {'$A' * 9000}"), "4 MiB"),
    "20 GiB task": (huge("task", load_task_file), "1 MiB"),
    "20 GiB config": (huge("config", load_config), "1 MiB"),
    "20 GiB env file": (huge("env", read_env_file), "1 MiB"),
    "20 GiB secret": (huge("secret", read_secret_file), "64 KiB"),
    "20 GiB notebook": (huge("run.ipynb", Document.read), "limit is 100"),
    "20 GiB catalog": (
        huge("aws/vms.csv", lambda it: Catalogs(it.parents[1]).get("aws")),
        "64 MiB",
    ),
    **{
        f"20 GiB {name}": (huge(name, lambda it, n=name: FORMATS[n].reader(it, it.parent)), "large")
        for name in ("hosts", "pools")
    },
    "90,000 env lines": (file("env", lambda: lines("A#=x\n", 90_000)), READ),
    "env line of 1 MiB": (file("env", lambda: "A=" + "x " * (MIB // 2 - 1)), READ),
    "env with a million spaces": (file("env", lambda: f"A=x{' ' * 10**6}x"), READ),
    "env with many gaps": (file("env", lambda: "A=" + f"x{' ' * 63}" * 16_000), READ),
    "env with an open quote": (file("env", lambda: 'A="'.ljust(MIB, "\\")), "line 1"),
    "50,000 hosts": (file("hosts", lambda: lines("me@gpu#\n", 50_000)), READ),
    "pool of 10,000": (file("pools", lambda: "a:\n hosts:\n" + lines(" - h#\n", 10_000)), READ),
    "3,000 contexts": (file("kubeconfig", lambda: kubeconfig(3000)), READ),
    "20,000 AWS profiles": (file("s3", lambda: lines("[p#]\nregion = r\n", 20_000)), READ),
    "catalog of 60 MiB": (catalog(lambda: rows(590_000)), READ),
    "notebook of 99 MB": (file("notebook", lambda: notebook(outputs=[_OUTPUT] * 98)), READ),
    "notebook with a long sum": (
        file("notebook", lambda: notebook(source="rate = 1" + "+1" * 100_000)),
        "parameters cell",
    ),
    "notebook of 2,000 cells": (
        file("notebook", lambda: json.dumps(NOTEBOOK | {"cells": NOTEBOOK["cells"] * 2000})),
        READ,
    ),
    "1,000 sets of 99 KB": (sweep(lambda: [{"rate": "x" * 99 * 1024}] * 1000), READ),
    "endless sets": (sweep(lambda: itertools.repeat({"rate": 1})), "1,000"),
    "body of 96 MB": (body, READ),
    "199,000 files": (workdir(199_000), READ),
    "201,000 files": (workdir(201_000), "200,000"),
    "2,000 patterns": (workdir(10_000, lines("*.x#\n/data#/*.bin\n", 1000)), READ),
}


if __name__ == "__main__":
    run_capped(CASES)
