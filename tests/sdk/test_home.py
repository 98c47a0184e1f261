import os
from concurrent.futures import ThreadPoolExecutor

from sky_jupyter.home import write_private_file


def test_two_threads_may_write_one_private_file_at_once(tmp_path, monkeypatch):
    path = tmp_path / "token"

    def let_another_write(_):
        monkeypatch.setattr(os, "fsync", lambda _: None)
        with ThreadPoolExecutor(1) as other:
            other.submit(write_private_file, path, b"theirs").result()

    monkeypatch.setattr(os, "fsync", let_another_write)
    write_private_file(path, b"ours")

    assert path.read_bytes() == b"ours"
    assert list(tmp_path.glob(".token*")) == []
