import contextlib
import random
import struct
import zlib
from stat import S_IFDIR, S_IFIFO, S_IFREG

import pytest

from node_runtime.files import tree as tree_module
from node_runtime.files.errors import TransferError
from node_runtime.files.packing import MAX_PACK_BYTES, decode_pack, encode_pack
from node_runtime.files.tree import LINK_MODE, Entry, Tree
from tests.files.rig import MIB, write

FOLDER = Entry(S_IFDIR | 0o755, 0, b"")
FILE = Entry(S_IFREG | 0o644, 0, b"")
LINK = Entry(LINK_MODE, 4, b"/etc")


def test_a_tree_survives_encoding():
    big = Entry(S_IFREG | 0o700, MIB + 1, b"a" * 32 + b"b" * 32)
    tree = Tree({"": FOLDER, "caf\udce9": big, "a\nb": FOLDER, "a\nb/l": LINK, "é": FILE})

    decoded = Tree.decode(tree.encode())

    assert decoded.entries == tree.entries
    assert (decoded.id, decoded.size_bytes, decoded.file_count) == (tree.id, MIB + 1, 3)
    assert decoded.chunk_sizes == {b"a" * 32: MIB, b"b" * 32: 1}


def test_the_id_follows_content_and_mode_but_not_time_or_place(rig, tmp_path):
    first = rig.scan(write(tmp_path / "first", {"a": "1", "b": "2"})).tree.id
    second = write(tmp_path / "second", {"b": "2", "a": "1"})
    assert rig.scan(second).tree.id == first

    (second / "a").chmod(0o700)
    assert rig.scan(second).tree.id != first


@pytest.mark.parametrize(
    "entries",
    [
        {"": FOLDER, "/etc": FILE},
        {"": FOLDER, "..": FOLDER, "../x": FILE},
        {"": FOLDER, "a": FOLDER, "a/..": FOLDER},
        {"": FOLDER, "a": FOLDER, "a/": FILE},
        {"": FOLDER, ".": FOLDER},
        {"": FOLDER, "a\0b": FILE},
        {"": FOLDER, "a": LINK, "a/passwd": FILE},
        {"": FOLDER, "a": FILE, "a/b": FILE},
        {"": FOLDER, "a/b": FILE},
        {"": FILE, "a": FILE},
        {"": LINK},
        {"a": FILE},
        {},
        {"": FOLDER, "a": Entry(S_IFIFO | 0o644, 0, b"")},
        {"": FOLDER, "a": Entry(S_IFREG | 0o4755, 0, b"")},
        {"": FOLDER, "a": Entry(S_IFREG | 0o644, 1, b"")},
        {"": FOLDER, "a": Entry(LINK_MODE, 1, b"\0")},
    ],
    ids=lambda entries: repr(list(entries)),
)
def test_a_tree_that_could_leave_its_root_is_refused(entries):
    with pytest.raises(TransferError, match="damaged"):
        Tree.decode(Tree(entries).encode())


def test_changes_are_validated_like_a_whole_tree():
    base = Tree({"": FOLDER, "a": FOLDER, "a/passwd": FILE})
    changes = Tree({"a": LINK}).encode()
    with pytest.raises(TransferError, match="a/passwd"):
        base.with_changes(changes)


def manifest_of(count, listing):
    packed = zlib.compress(listing)
    return struct.pack("!4sII", b"sjt1", count, len(packed)) + packed


def test_a_repeated_path_is_refused():
    listing = struct.pack("!3H3Q", FOLDER.mode, FILE.mode, FILE.mode, 0, 0, 0) + b"\0a\0a"
    with pytest.raises(TransferError, match="twice"):
        Tree.decode(manifest_of(3, listing))


def test_decompression_is_bounded(monkeypatch):
    monkeypatch.setattr(tree_module, "MAX_LISTING_BYTES", 1000)
    with pytest.raises(TransferError, match="more than 1,000 bytes"):
        Tree.decode(manifest_of(1, bytes(1001)))
    with pytest.raises(TransferError, match="unpacks to more than"):
        decode_pack(encode_pack({b"x": bytes(MAX_PACK_BYTES + 1)}, compress=True))


def test_a_damaged_manifest_is_refused_or_has_another_id():
    tree = Tree({"": FOLDER, "a": FOLDER, "a/l": LINK, "f": Entry(FILE.mode, 3, bytes(32))})
    manifest, dice = tree.encode(), random.Random(0)
    for position in range(len(manifest)):
        flipped = bytearray(manifest)
        flipped[position] ^= dice.randrange(1, 256)
        for damaged in (manifest[:position], bytes(flipped)):
            with contextlib.suppress(TransferError):
                assert Tree.decode(damaged).id != tree.id
