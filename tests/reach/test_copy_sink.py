"""What a source sends cannot leave the destination."""

import hashlib
from stat import S_IFDIR, S_IFREG

import pytest

from node_runtime.files.errors import TransferError
from node_runtime.files.packing import encode_pack
from node_runtime.files.tree import LINK_MODE, Entry, Tree
from node_runtime.reach.copy_sink import CopySink
from node_runtime.reach.messages import Placing

FOLDER, EMPTY = Entry(S_IFDIR | 0o755, 0, b""), Entry(S_IFREG | 0o644, 0, b"")


def planned(tmp_path, entries):
    sink = CopySink(tmp_path / "into/private")
    sink.plan(Placing(str(tmp_path / "into"), "", "box:x"), Tree({"": FOLDER} | entries).encode())
    return sink


@pytest.mark.parametrize(
    "entries",
    [
        {"../out": EMPTY},
        {"..": FOLDER, "../out": EMPTY},
        {"up": Entry(LINK_MODE, 2, b".."), "up/out": EMPTY},
        {"": Entry(LINK_MODE, 2, b"..")},
        {"setuid": Entry(S_IFREG | 0o4755, 0, b"")},
        {"private": FOLDER},
        {".sky-jupyter-copy-0.partial": Entry(LINK_MODE, 6, b"../out")},
    ],
)
def test_a_bad_list_writes_nothing(tmp_path, entries):
    with pytest.raises(TransferError):
        planned(tmp_path, entries)
    assert list(tmp_path.iterdir()) == []


def test_content_must_be_what_was_listed(tmp_path):
    digest = hashlib.sha256(b"four").digest()
    sink = planned(tmp_path, {"f": Entry(S_IFREG | 0o644, 3, digest)})
    with pytest.raises(TransferError, match="did not send all"):
        sink.finish()
    with pytest.raises(TransferError, match="not asked for"):
        sink.write(encode_pack({hashlib.sha256(b"x").digest(): b"x"}))
    with pytest.raises(TransferError, match="wrong size"):
        sink.write(encode_pack({digest: b"four"}))
    assert not (tmp_path / "into/f").exists()
