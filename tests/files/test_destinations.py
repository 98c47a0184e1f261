import errno
import os

import pytest

from node_runtime.environment import mounts
from node_runtime.files.errors import TransferError
from tests.files.rig import Rig, contents, write


@pytest.mark.parametrize("destination", ["~/a/b", "a/b", "./a//b/", "~//a/./b"])
def test_a_destination_is_under_the_nodes_home(rig, destination):
    rig.sync(write(rig.source, {"file": "x"}), destination)
    assert contents(rig.node_home / "a/b") == contents(rig.source)


def test_one_file_takes_the_destinations_name(rig):
    file = write(rig.source, {"local.yaml": "1"}) / "local.yaml"
    file.chmod(0o600)
    rig.sync(file, "~/.config/app.yaml")
    file.write_text("2")
    rig.sync(file, "~/.config/app.yaml")
    assert contents(rig.node_home / ".config") == {"app.yaml": ("-rw-------", b"2")}


def test_a_destination_can_change_between_a_folder_and_a_file(rig):
    write(rig.source, {"sub/a": "x"})
    rig.sync(rig.source, "~/thing")
    rig.sync(rig.source / "sub/a", "~/thing")
    assert (rig.node_home / "thing").read_text() == "x"
    rig.sync(rig.source, "~/thing")
    assert contents(rig.node_home / "thing") == contents(rig.source)


def test_the_home_itself_can_be_a_destination_and_keeps_its_mode(rig):
    rig.node_home.chmod(0o700)
    rig.sync(write(rig.source, {".vimrc": "x"}), "~")
    assert (rig.node_home / ".vimrc").read_text() == "x"
    assert rig.node_home.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    "destination",
    ["~/../x", "../x", "/a/../b", "~/.sky-jupyter", ".SKY-JUPYTER/x", "~root/x", "/", "", "a\0"],
)
def test_a_destination_outside_the_users_part_of_the_node_is_refused(rig, destination):
    with pytest.raises(TransferError, match="Cannot put files at"):
        rig.sync(write(rig.source, {"file": "x"}), destination)
    assert contents(rig.node_home) == {}


def test_a_source_cannot_replace_the_home_or_reach_the_runtime(rig):
    write(rig.source, {".sky-jupyter/key": "x"})
    with pytest.raises(TransferError, match="runtime's own folder"):
        rig.sync(rig.source, "~")
    with pytest.raises(TransferError, match="Give the file a name"):
        rig.sync(rig.source / ".sky-jupyter/key", "~")
    assert not (rig.node_home / ".sky-jupyter/key").exists()


def test_a_destination_behind_a_symlink_is_refused(rig, tmp_path):
    outside = write(tmp_path / "outside", {"a": "x"})
    (rig.node_home / "link").symlink_to(outside)
    with pytest.raises(TransferError, match="'link' is a symlink"):
        rig.sync(rig.source, "~/link/sub")
    assert os.listdir(outside) == ["a"]


def test_a_mount_inside_the_workdir_and_the_workdir_leave_each_other_alone(rig, tmp_path):
    mount = write(tmp_path / "mount", {"data": "1", "both": "2"})
    rig.sync(write(rig.source, {"sub/code": "3", "sub/both": "2"}))
    rig.sync(mount, "~/sky_workdir/sub")
    assert (rig.sync(), rig.node_routes) == (0, ["plan"])

    (rig.source / "sub/both").unlink()
    (rig.source / "sub/code").unlink()
    (rig.source / "sub").rmdir()
    rig.sync()

    assert contents(rig.workdir / "sub") == contents(mount)


def test_a_mount_can_stand_where_the_workdir_has_a_symlink(rig, tmp_path):
    mount = write(tmp_path / "mount", {"rows": "1"})
    (rig.source / "data").symlink_to("/only/on/the/laptop")
    rig.sync()
    rig.sync(mount, "~/sky_workdir/data")
    rig.sync()
    assert contents(rig.workdir / "data") == contents(mount)


def test_a_shared_host_keeps_an_absolute_destination_in_the_home(rig, monkeypatch):
    # Whether this host allows a mount namespace is not the question here.
    monkeypatch.setattr(mounts, "check_mount", lambda home, destination: None)
    rig.sync(write(rig.source, {"file": "x"}), "/sky-jupyter-test//data")

    assert contents(rig.node_home / ".sky-jupyter/root/sky-jupyter-test/data") == contents(
        rig.source
    )
    assert "/sky-jupyter-test/data" in mounts.wrap_command(rig.node_home, ["true"])
    assert not os.path.exists("/sky-jupyter-test")


def test_a_mount_that_cannot_work_is_refused_before_anything_is_sent(rig, tmp_path):
    with pytest.raises(TransferError, match="would hide the node's home"):
        rig.sync(write(rig.source, {"file": "x"}), str(tmp_path))
    assert rig.node_routes == ["plan"]


def test_a_machine_of_our_own_gets_an_absolute_destination_in_place(tmp_path):
    rig = Rig(tmp_path, shared_host=False)
    rig.sync(write(rig.source, {"file": "x"}), str(tmp_path / "mnt/data"))
    assert contents(tmp_path / "mnt/data") == contents(rig.source)

    with pytest.raises(TransferError, match="runtime's own folder"):
        rig.sync(rig.source, str(rig.node_home / ".sky-jupyter/x"))


def test_a_destination_on_another_file_system_is_filled_too(rig, monkeypatch):
    replace = os.replace

    def replace_within_a_folder(source, target):
        if os.path.dirname(source) != os.path.dirname(target):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace_within_a_folder)
    write(rig.source, {"a/file": "x"})
    (rig.source / "link").symlink_to("a")
    rig.sync()
    assert contents(rig.workdir) == contents(rig.source)


def test_a_forbidden_destination_is_named_with_a_fix(unprivileged_rig):
    rig = unprivileged_rig
    (rig.node_home / "locked").mkdir(0o555)
    with pytest.raises(TransferError, match=r"'~/locked/data': Permission denied.*Choose a place"):
        rig.sync(write(rig.source, {"file": "x"}), "~/locked/data")
