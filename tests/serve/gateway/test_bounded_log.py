"""The balancer's log forgets its start, and its offsets stay true."""

import os

import pytest

from node_runtime.serve.bounded_log import KEPT_SEGMENTS, BoundedLog


def read_all(log, offset):
    start, whole = log.read(offset)
    while more := log.read(start + len(whole))[1]:
        whole += more
    return start, whole


@pytest.mark.parametrize("restart_every", [1, 23, 200])
def test_offsets_and_tails_stay_true_as_old_lines_go(tmp_path, restart_every):
    lines = [b"line %d\n" % number for number in range(200)]
    for number, line in enumerate(lines):
        if number % restart_every == 0:
            writer = BoundedLog(tmp_path, segment_bytes=50)
        writer.append(line)
    log, written = BoundedLog(tmp_path), b"".join(lines)
    start, kept = read_all(log, 0)
    assert kept == written[start:]
    assert (KEPT_SEGMENTS - 1) * 50 <= len(kept) < KEPT_SEGMENTS * 60
    assert read_all(log, start + 3) == (start + 3, kept[3:])
    assert log.read(len(written) + 99) == (len(written), b"")
    for count in range(40):
        tail = b"".join(kept.splitlines(keepends=True)[::-1][:count][::-1])
        assert read_all(log, log.offset_of_last(count))[1] == tail


def test_a_full_disk_leaves_no_half_line(tmp_path, monkeypatch):
    log, write = BoundedLog(tmp_path), os.write
    log.append(b"one\n")
    with monkeypatch.context() as full:
        full.setattr(os, "write", lambda descriptor, data: write(descriptor, data[:2]))
        log.append(b"two\n")
    log.append(b"three\n")
    assert log.read(0) == (0, b"one\nthree\n")
