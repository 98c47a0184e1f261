"""What arrives on the node, and what it costs."""

import os
import random
import shutil
import subprocess
import sys

import pytest

from node_runtime.files.errors import TransferError
from node_runtime.files.packing import MAX_PACK_BYTES
from tests.files.rig import MIB, contents, write


def test_modes_symlinks_and_empty_folders_arrive(rig):
    write(rig.source, {"run.sh": "true", "empty": "", "a/b/é \n'": "x", "big": os.urandom(MIB + 1)})
    (rig.source / "run.sh").chmod(0o751)
    (rig.source / "hollow").mkdir(0o700)
    (rig.source / "near").symlink_to("a/b")
    (rig.source / "broken").symlink_to("/no/such/place")

    rig.sync()

    assert contents(rig.workdir) == contents(rig.source)
    assert rig.staged == []


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS allows only UTF-8 names")
def test_a_name_that_is_not_utf8_arrives(rig):
    write(rig.source, {os.fsdecode(b"caf\xe9"): "x"})
    rig.sync()
    assert os.listdir(os.fsencode(rig.workdir)) == [b"caf\xe9"]


def test_an_unchanged_tree_costs_one_small_request_on_each_leg(rig):
    write(rig.source, {f"{number}": f"{number}" for number in range(200)})
    rig.sync()
    rig.restart()

    assert rig.sync() == 0
    assert rig.broker_requests == [("trees", 0)]
    assert rig.node_routes == ["plan"]
    assert rig.node_requests[0][1] < 200


def test_a_small_edit_costs_two_small_requests(rig):
    write(rig.source, {f"{number}": os.urandom(100) for number in range(200)})
    rig.sync()
    write(rig.source, {"7": "edited"})

    assert (rig.sync(), rig.uploaded_bytes) == (6, 6)
    assert rig.node_routes == ["plan", "apply"]
    assert rig.node_requests[1][1] < 500
    assert contents(rig.workdir) == contents(rig.source)


def test_only_the_changed_chunk_of_a_large_file_travels(rig):
    data = bytearray(os.urandom(4 * MIB))
    write(rig.source, {"weights": data})
    rig.sync()
    data[2 * MIB] ^= 1
    write(rig.source, {"weights": data + b"tail"})

    assert (rig.sync(), rig.uploaded_bytes) == (MIB + 4, MIB + 4)
    assert contents(rig.workdir) == contents(rig.source)


def test_renaming_copying_and_swapping_send_no_content(rig):
    write(rig.source, {"a": "first", "b": "second", "old/big": os.urandom(2 * MIB)})
    rig.sync()
    write(rig.source, {"a": "second", "b": "first", "copy": "first"})
    (rig.source / "old").rename(rig.source / "new")

    assert (rig.sync(), rig.uploaded_bytes) == (0, 0)
    assert contents(rig.workdir) == contents(rig.source)


def test_a_rename_that_changes_only_case_keeps_the_files(rig):
    write(rig.source, {"Models/Net.py": "x"})
    rig.sync()
    (rig.source / "Models").rename(rig.source / "models")
    rig.sync()
    assert contents(rig.workdir) == contents(rig.source)


def test_a_node_whose_old_tree_was_collected_still_gets_only_the_change(rig):
    write(rig.source, {"a": "same", "b": "old"})
    rig.sync()
    tree_id = rig.upload(write(rig.source, {"b": "new"}))
    rig.store.collect([tree_id], min_age_seconds=0)

    assert rig.push(tree_id) == 3
    assert contents(rig.workdir) == contents(rig.source)


def test_a_large_tree_travels_in_bounded_requests_with_progress(rig):
    write(rig.source, {"big": os.urandom(20 * MIB)})
    seen = []

    rig.push(rig.upload(), progress=lambda *pair: seen.append(pair))

    assert max(size for _, size in rig.broker_requests + rig.node_requests) < MAX_PACK_BYTES + 999
    assert seen == sorted(seen)
    assert (seen[0], seen[-1]) == ((0, 20 * MIB), (20 * MIB, 20 * MIB))


def test_what_a_job_changed_or_removed_is_restored(rig):
    write(rig.source, {"edited": "1", "removed": "2", "mode": "3", "folder/a": "4", "same": "5"})
    rig.sync()
    untouched = (rig.workdir / "same").stat()
    write(rig.workdir, {"edited": "9"})
    (rig.workdir / "removed").unlink()
    (rig.workdir / "mode").chmod(0o777)
    shutil.rmtree(rig.workdir / "folder")

    assert rig.sync() == 3
    assert contents(rig.workdir) == contents(rig.source)
    assert (rig.workdir / "same").stat().st_ctime_ns == untouched.st_ctime_ns


def test_files_that_left_the_source_go_but_a_jobs_work_stays(rig):
    write(rig.source, {"gone/a": "1", "out/ours": "2", "edited": "3"})
    rig.sync()
    write(rig.workdir, {"out/model": "result", "edited": "4", "log": "text"})
    shutil.rmtree(rig.source)
    rig.source.mkdir()

    rig.sync()

    assert set(contents(rig.workdir)) == {"out", "out/model", "edited", "log"}


def test_a_reader_keeps_the_whole_old_file(rig):
    rig.sync(write(rig.source, {"data": "old old"}))
    with (rig.workdir / "data").open() as reader:
        rig.sync(write(rig.source, {"data": "new"}))
        assert reader.read() == "old old"
    assert (rig.workdir / "data").read_text() == "new"


def test_a_quick_edit_of_the_same_size_is_what_python_imports(rig):
    def imported():
        argv = [sys.executable, "-E", "-S", "-c", "import settings; print(settings.RATE)"]
        # Pins what is otherwise luck: both versions arrive within one second.
        os.utime(rig.workdir / "settings.py", (1e9, 1e9))
        return subprocess.check_output(argv, cwd=rig.workdir)

    rig.sync(write(rig.source, {"settings.py": "RATE = 1"}))
    assert imported() == b"1\n"
    rig.sync(write(rig.source, {"settings.py": "RATE = 2"}))
    assert imported() == b"2\n"


def test_nothing_is_written_or_removed_through_a_symlink(rig, tmp_path):
    outside = write(tmp_path / "outside", {"file": "mine", "departed": "same"})
    before = contents(outside)
    write(rig.source, {"file": "1", "folder/file": "2", "old/departed": "same"})
    rig.sync()
    shutil.rmtree(rig.source / "old")
    shutil.rmtree(rig.workdir)
    rig.workdir.mkdir()
    (rig.workdir / "file").symlink_to(outside / "file")
    (rig.workdir / "folder").symlink_to(outside)
    (rig.workdir / "old").symlink_to(outside)

    rig.sync()

    assert contents(outside) == before
    assert contents(rig.workdir) == contents(rig.source) | {"old": ("link", str(outside))}


def test_a_jobs_folder_is_never_replaced_by_a_file(rig):
    rig.sync(write(rig.source, {"a": "old"}))
    write(rig.workdir, {"out/model": "result"})
    before = contents(rig.workdir)

    with pytest.raises(TransferError, match="folder holding '~/sky_workdir/out/model'"):
        rig.sync(write(rig.source, {"a": "new", "out": "a file"}))

    assert contents(rig.workdir) == before


def test_read_only_and_closed_folders_are_updated(unprivileged_rig):
    rig = unprivileged_rig
    folder = write(rig.source, {"ro/a": "1", "ro/gone": "2", "closed/b": "3"}) / "ro"
    folder.chmod(0o555)
    rig.sync()
    (rig.workdir / "closed/b").chmod(0)
    (rig.workdir / "closed").chmod(0)
    folder.chmod(0o755)
    (folder / "gone").rename(folder / "new")
    folder.chmod(0o555)

    rig.sync()

    assert contents(rig.workdir) == contents(rig.source)


def clear(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def edit_at_random(dice, root):
    path = root
    for _ in range(dice.randrange(3)):
        path /= dice.choice("abc")
        if path.is_symlink() or not path.is_dir():
            clear(path)
            path.mkdir()
    path /= dice.choice(["a", "b", "c", "a.b", "a b", "é"])
    action = dice.choice(["write"] * 4 + ["large", "folder", "link", "remove", "chmod", "rename"])
    if action == "chmod":
        if path.exists() and not path.is_symlink():
            path.chmod(dice.choice([0o700, 0o755, 0o770]))
    elif action == "rename":
        if os.path.lexists(path):
            clear(root / "moved")
            path.rename(root / "moved")
    else:
        clear(path)
    if action == "write":
        path.write_bytes(dice.choice([b"", b"1", b"2", dice.randbytes(50)]))
    elif action == "large":
        path.write_bytes(b"".join(bytes([dice.randrange(3)]) * (MIB * 2 // 3) for _ in range(3)))
    elif action == "folder":
        path.mkdir()
    elif action == "link":
        path.symlink_to(dice.choice(["a", "..", "../b", "nowhere"]))


@pytest.mark.parametrize(
    "seed", [*range(8), *(pytest.param(n, marks=pytest.mark.exhaustive) for n in range(8, 100))]
)
def test_the_node_equals_the_source_after_any_edits(rig, seed):
    dice = random.Random(seed)
    for _ in range(10):
        for _ in range(dice.randrange(8)):
            edit_at_random(dice, rig.source)
        if placed := [name for name in sorted(contents(rig.workdir)) if dice.random() < 0.1]:
            clear(rig.workdir / placed[0])
        if dice.random() < 0.3:
            rig.store.collect([], min_age_seconds=0)
            rig.restart()

        rig.sync()

        assert contents(rig.workdir) == contents(rig.source)
        assert rig.staged == []
        assert (rig.sync(), rig.node_routes) == (0, ["plan"])
