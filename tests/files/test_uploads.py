import itertools
import os
import time

import pytest

from node_runtime.files import scanner
from node_runtime.files.snapshot import UNTRUSTED, settled_stamp
from sky_jupyter.client.uploads import upload
from sky_jupyter.errors import InvalidTask, LimitExceeded
from tests.files.rig import MIB, contents, file_names, write


@pytest.fixture
def hashed(monkeypatch):
    """The names of the files that scans read."""
    names, hash_file = [], scanner._hash_file

    def recording(location):
        names.append(os.path.basename(location))
        return hash_file(location)

    monkeypatch.setattr(scanner, "_hash_file", recording)
    return names


@pytest.fixture
def a_minute_later(monkeypatch):
    time_ns = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: time_ns() + 60 * 10**9)


def test_saving_the_notebook_or_using_git_is_not_a_change(rig):
    notebook = rig.source / "sub/train.ipynb"
    write(rig.source, {"sub/train.ipynb": "1", "other.ipynb": "1", ".git/index": "1"})
    before = rig.scan(notebook=notebook)
    write(
        rig.source,
        {
            "sub/train.ipynb": "2",
            "sub/.~train.ipynb": "2",
            "sub/.ipynb_checkpoints/train-checkpoint.ipynb": "2",
            ".git/index": "2",
            ".git/objects/ab/cd": "2",
        },
    )

    after = rig.scan(notebook=notebook)

    assert after.fingerprint == before.fingerprint
    assert file_names(after) == {
        "sub/train.ipynb",
        "other.ipynb",
        ".git/index",
        ".git/objects/ab/cd",
    }
    write(rig.source, {"other.ipynb": "2"})
    assert rig.scan(notebook=notebook).fingerprint != before.fingerprint


@pytest.mark.parametrize("name", [".gitignore", ".github/ci.yaml", "a.git/x", "train.py"])
def test_any_other_file_is_a_change(rig, name):
    before = rig.scan(write(rig.source, {name: "#1"})).fingerprint
    assert rig.scan(write(rig.source, {name: "#2"})).fingerprint != before


def test_the_notebook_is_recognised_through_a_symlink(rig, tmp_path):
    (tmp_path / "alias").symlink_to(write(rig.source, {"n.ipynb": "1"}))
    before = rig.scan(notebook=tmp_path / "alias/n.ipynb").fingerprint
    write(rig.source, {"n.ipynb": "2"})
    assert rig.scan(tmp_path / "alias", notebook=rig.source / "n.ipynb").fingerprint == before


@pytest.mark.parametrize("notebook", [None, "renamed-since.ipynb"])
def test_with_no_known_notebook_only_those_that_the_scripts_name_count(rig, notebook):
    def fingerprint(files):
        write(rig.source, files)
        path = notebook and rig.source / notebook
        return rig.scan(notebook=path, scripts="papermill sub/report.ipynb").fingerprint

    before = fingerprint({"mine.ipynb": "1", "sub/report.ipynb": "1"})
    assert fingerprint({"mine.ipynb": "2", "Untitled.ipynb": "1"}) == before
    assert fingerprint({"sub/report.ipynb": "2"}) != before


def test_our_home_jupyters_files_and_special_files_are_never_sent(rig):
    names = ["kept", ".virtual_documents/a", ".jupyter_ystore.db", "p/__pycache__/a", "h/token"]
    write(rig.source, dict.fromkeys(names, "x") | {".skyignore": "!*\n.skyignore"})
    os.mkfifo(rig.source / "pipe")
    assert file_names(rig.scan(home=rig.source / "h")) == {"kept"}

    with pytest.raises(InvalidTask, match="own home"):
        rig.scan(home=rig.source)
    with pytest.raises(InvalidTask, match="neither a folder nor a file"):
        rig.scan(rig.source / "pipe")


@pytest.mark.parametrize("saved", ["longer than before", "", "same", None])
def test_an_autosave_between_scan_and_upload_is_sent_whole(rig, saved):
    source = rig.scan(write(rig.source, {"n.ipynb": "tiny", "train.py": "x"}))
    fingerprint = source.fingerprint
    if saved is None:
        (rig.source / "n.ipynb").unlink()
    else:
        write(rig.source, {"n.ipynb": saved})

    upload(source, rig.call_broker)
    rig.push(source.tree.id)

    assert contents(rig.workdir) == contents(rig.source)
    assert source.fingerprint == fingerprint


def test_a_log_that_keeps_growing_is_sent_as_it_was(rig):
    source = rig.scan(write(rig.source, {"log": "line\n"}))

    def appending(*request):
        with (rig.source / "log").open("a") as log:
            log.write("line\n")
        return rig.call_broker(*request)

    upload(source, appending)
    rig.push(source.tree.id)
    assert (rig.workdir / "log").read_text() == "line\n"


def test_a_file_that_never_holds_still_is_named(rig):
    source, versions = rig.scan(write(rig.source, {"busy.db": "start"})), itertools.count()

    def rewriting(*request):
        write(rig.source, {"busy.db": f"{next(versions):05}"})
        return rig.call_broker(*request)

    with pytest.raises(InvalidTask, match=r"busy\.db' keeps changing.\n.*\.skyignore"):
        upload(source, rewriting)


def test_progress_ends_at_the_bytes_sent(rig):
    source, seen = rig.scan(write(rig.source, {"big": os.urandom(2 * MIB)})), []
    assert upload(source, rig.call_broker, progress=lambda *pair: seen.append(pair)) == 2 * MIB
    assert seen == [(0, 2 * MIB), (MIB, 2 * MIB), (2 * MIB, 2 * MIB)]


def test_a_missing_path_is_named(rig):
    with pytest.raises(InvalidTask, match=r"entry '~/data' \(.*nowhere'\) does not exist"):
        rig.scan(rig.source / "nowhere", what="file_mounts entry '~/data'")


@pytest.mark.parametrize("name", ["folder", "folder/file"])
def test_what_cannot_be_read_is_named(unprivileged_rig, name):
    rig = unprivileged_rig
    (write(rig.source, {"folder/file": "x"}) / name).chmod(0)
    with pytest.raises(InvalidTask, match=f"Permission denied: '.*/{name}'"):
        rig.scan()


def test_a_source_past_a_limit_is_refused_before_anything_is_read(rig, hashed):
    write(rig.source, {"data/big": bytes(4096), **{f"many/{n}": "x" for n in range(9)}})

    with pytest.raises(LimitExceeded, match=r"(?s)largest: 'data/' \(4 kB\).*uploads\.max_gb"):
        rig.scan(max_bytes=4104)
    with pytest.raises(LimitExceeded, match=r"(?s)9 files.*largest: 'many/'.*uploads\.max_files"):
        rig.scan(max_files=9)

    assert hashed == []
    assert rig.scan(max_files=10, max_bytes=4105).tree.file_count == 10


@pytest.mark.usefixtures("a_minute_later")
def test_only_changed_files_are_read_again(rig, hashed):
    rig.scan(write(rig.source, {"a": "1", "b": "2"}))
    hashed.clear()
    rig.scan(write(rig.source, {"b": "22"}))
    assert hashed == ["b"]


def test_edits_in_quick_succession_are_all_seen(rig):
    tree_ids = {rig.scan(write(rig.source, {"a": f"{n:03}"})).tree.id for n in range(50)}
    assert len(tree_ids) == 50


@pytest.mark.parametrize(
    ("changed_ns", "age_ns", "is_trusted"),
    [
        (5_123_456_789, 10**6, False),
        (5_123_456_789, 10**9, True),
        (6_000_000_000, 10**9, False),
        (6_000_000_000, 3 * 10**9, True),
    ],
)
def test_a_stamp_is_trusted_only_once_the_file_systems_clock_has_moved(
    changed_ns, age_ns, is_trusted
):
    status = os.stat_result([0] * 10, {"st_mtime_ns": 1, "st_ctime_ns": changed_ns})
    assert (settled_stamp(status, changed_ns + age_ns) != UNTRUSTED) == is_trusted


@pytest.mark.usefixtures("a_minute_later")
def test_a_change_that_leaves_the_times_alone_is_caught_by_the_upload(rig, monkeypatch):
    monkeypatch.setattr(scanner, "stamp_of", lambda status: 1)
    monkeypatch.setattr(scanner, "settled_stamp", lambda status, now_ns: 1)
    rig.scan(write(rig.source, {"mapped": "old"}))
    rig.sync(write(rig.source, {"mapped": "new"}))
    assert (rig.workdir / "mapped").read_text() == "new"


def test_a_damaged_or_unwritable_cache_changes_nothing(rig):
    tree_id = rig.scan(write(rig.source, {"a": "1"})).tree.id
    (cache,) = rig.client_home.glob("cache/*/*")
    cache.write_bytes(b"junk" * 20)
    assert rig.scan().tree.id == tree_id

    write(rig.client_home, {"blocked/cache": "a file"})
    assert rig.scan(home=rig.client_home / "blocked").tree.id == tree_id


def test_nothing_is_compressed_for_a_broker_on_this_machine(rig):
    text = "epoch 1 loss 0.5\n" * 9999
    write(rig.source, {"log.txt": text})
    source = rig.scan()

    upload(source, rig.call_broker, is_local=True)

    assert dict(rig.broker_requests)["chunks"] > len(text)
    assert rig.store.is_complete(source.tree.id)
