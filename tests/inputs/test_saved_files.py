"""Every file that a user writes, as editors save it and as accidents leave it."""

import os
import random

import pytest

from sky_jupyter.errors import SkyError
from sky_jupyter.providers import ProviderError
from sky_jupyter.spec.limits import MAX_OTHER_TOOLS_FILE_BYTES
from tests.inputs.formats import FORMATS, SECRET

REFUSALS = (SkyError, ProviderError)
# The notebook's validator takes seconds to import.
NAMES = [
    pytest.param(it, marks=pytest.mark.exhaustive) if it == "notebook" else it for it in FORMATS
]
SLIPS = [
    *(bytes([each]) for each in b"\0\t\n\r :,;=#'\"[]{}&*!|>%@$-\\\xff"),
    *(b"\xef\xbb\xbf", b"\xc2\xa0", b"\n---\n", b"<<: ", b" null", b" []", b" {}", b" 1e999"),
    *(b" 2024-13-45 ", b" !!bool ", b" !!timestamp ", b" &a [*a] ", b"[" * 2000, b"9" * 5000),
]


def damaged(data, choices):
    for _ in range(choices.randint(1, 3)):
        start = choices.randrange(len(data) + 1)
        line_end = (data + b"\n").index(b"\n", start)
        end = choices.choice([start, start, start + 1, line_end, line_end, len(data)])
        data = data[:start] + choices.choice([b"", choices.choice(SLIPS)]) + data[end:]
    return data


def refusal_of(kind, home, data):
    try:
        kind.read(home, data)
    except REFUSALS as refusal:
        return str(refusal)
    return ""


@pytest.mark.parametrize("name", [name for name in NAMES if name != "slurm"])
def test_a_file_reads_the_same_as_windows_saves_it(tmp_path, name):
    kind = FORMATS[name]
    plain = kind.read(tmp_path, kind.sample)
    assert kind.meaning in plain
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        assert kind.read(tmp_path, kind.sample.replace("\n", "\r\n").encode(encoding)) == plain


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_slurm_file_that_openssh_cannot_read_is_refused_with_the_cause(tmp_path, encoding):
    slurm = FORMATS["slurm"]
    assert slurm.read(tmp_path, slurm.sample.replace("\n", "\r\n")) == slurm.meaning
    with pytest.raises(ProviderError, match="byte order mark"):
        slurm.read(tmp_path, slurm.sample.encode(encoding))


@pytest.mark.exhaustive
def test_a_notebook_whose_version_has_a_point_is_refused(tmp_path):
    notebook = FORMATS["notebook"]
    with pytest.raises(SkyError, match="not a valid notebook"):
        notebook.read(tmp_path, notebook.sample.replace(": 4,", ": 4.0,"))


def test_pools_may_share_settings_and_may_not_share_a_name(tmp_path):
    pools = FORMATS["pools"]
    shared = "a: &a {user: me, password: null, hosts: [no]}\nb: {<<: *a, hosts: [1.10]}"
    assert "'b': [Login(host='1.10', user='me'" in pools.read(tmp_path, shared)
    with pytest.raises(ProviderError, match="line 2: a is written twice"):
        pools.read(tmp_path, "a: {hosts: [one]}\na: {hosts: [two]}")


@pytest.mark.parametrize("name", ["pools", "kubeconfig", "sent kubeconfig", "ibm", "doctl"])
def test_another_tools_yaml_that_nests_or_expands_without_end_is_refused(tmp_path, name):
    doubling = "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60))
    for text in ("- " * 200_000 + "a", "a: &a [*a]", "a0: &a0 {b: c}\n" + doubling):
        with pytest.raises(REFUSALS):
            FORMATS[name].read(tmp_path, text)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("doctl", f"context: lab\naccess-token: {SECRET}: x\n", "is not valid YAML at line 2."),
        ("doctl", f"context: lab\naccess-token: {SECRET}\n", "has no token for its current"),
        ("doctl", SECRET, "has no token"),
        ("lambda", SECRET, "has no line like `api_key = KEY`."),
        ("runpod", f"[default]\napi_key = {SECRET}\n", "is not valid TOML (at line 2, column 11)."),
        ("runpod", f'[other]\napi_key = "{SECRET}"\n', "has neither `apikey`"),
        ("vast", "\n", "is empty."),
    ],
)
def test_a_key_file_that_gives_no_key_is_named_with_the_cause(tmp_path, name, text, cause):
    said = refusal_of(FORMATS[name], tmp_path, text)
    assert f"{tmp_path / FORMATS[name].name} {cause}" in said
    assert SECRET not in said


@pytest.mark.parametrize(
    "name",
    ["kubeconfig", "sent kubeconfig", "slurm", "google", "doctl", "lambda", "runpod", "vast"],
)
def test_another_tools_file_past_the_limit_is_refused(tmp_path, name):
    kind = FORMATS[name]
    kind.read(tmp_path, kind.sample)
    os.truncate(path := tmp_path / kind.name, MAX_OTHER_TOOLS_FILE_BYTES + 1)
    with pytest.raises(REFUSALS, match="larger than the limit of 16 MiB"):
        kind.reader(path, tmp_path)


@pytest.mark.parametrize("rounds", [25, pytest.param(1500, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("name", NAMES)
def test_a_damaged_file_is_read_or_refused_in_our_own_words(tmp_path, name, rounds):
    kind, choices = FORMATS[name], random.Random(name)
    lines = kind.sample.encode().split(b"\n")
    for _ in range(rounds):
        data = damaged(kind.sample.encode(), choices)
        said = refusal_of(kind, tmp_path, data)
        # What has lost its line can no longer be known for a secret.
        if any(SECRET.encode() in line and line in data.split(b"\n") for line in lines):
            assert SECRET not in said, data
