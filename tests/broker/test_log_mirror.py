import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sky_jupyter.broker import log_mirror
from sky_jupyter.state.database import Database


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    database = Database(tmp_path_factory.mktemp("state") / "state.db")
    yield database
    database.close()


@settings(derandomize=True, deadline=None, database=None)
@given(text=st.text("a\n", max_size=30), lines=st.integers(0, 12), overlap=st.integers(0, 3))
def test_overlapping_pieces_are_kept_once_and_a_tail_is_the_last_lines(
    database, tmp_path_factory, text, lines, overlap
):
    data = text.encode()
    mirror = log_mirror.LogMirror(tmp_path_factory.mktemp("logs"), database)
    for end in range(0, len(data) + 4, 4):
        start = max(end - 4 - overlap, 0)
        mirror.append("c", 1, start, data[start:end])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(log_mirror, "_PIECE_BYTES", 5)
        tail = b"".join(mirror.read("c", 1, mirror.tail_offset("c", 1, lines)))

    assert b"".join(mirror.read("c", 1, 0)) == data
    assert tail == b"".join(data.splitlines(keepends=True)[-lines:] if lines else [])
