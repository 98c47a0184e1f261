import os
import random
import re

import pytest

from node_runtime.cluster import merged_log
from node_runtime.cluster.merged_log import MergedLog
from node_runtime.ranks import RankFilter, line_prefix

HEAD, WORKER = line_prefix(0, 0), line_prefix(1, 1)


def merge(folder, pieces):
    log = MergedLog(folder / "log", folder / "journal", lambda: None)
    for node, data in pieces:
        log.append(node, line_prefix(node, node), data)
    log.end_line()
    log.close()
    return (folder / "log").read_bytes()


def only(rank, pieces):
    keep = RankFilter(rank)
    return b"".join(map(keep.feed, pieces)) + keep.flush()


@pytest.mark.parametrize(
    ("pieces", "merged", "of_head"),
    [
        ([(0, b"a\n\nb\r\n"), (1, b"c\n")], b"Ha\nH\nHb\r\nWc\n", b"a\n\nb\r\n"),
        ([(0, b"a"), (0, b"b\n")], b"Hab\n", b"ab\n"),
        ([(0, b"a"), (1, b"c\n"), (0, b"b\n")], b"Ha\nWc\nHb\n", b"a\nb\n"),
        ([(0, b"\r1"), (1, b"\r2"), (0, b"\r3\n")], b"\rH1\rW2\rH3\n", b"\r1\r3\n"),
        ([(0, b"\r1"), (1, b"\r2\n"), (0, b"a\n")], b"\rH1\rW2\nHa\n", b"\r1\na\n"),
        ([(0, b"asks: "), (1, b"\r2")], b"Hasks: \n\rW2\n", b"asks: \n"),
        ([(0, b"1\r2\r\r3\n\r\n")], b"H1\rH2\r\rH3\nH\r\n", b"1\r2\r\r3\n\r\n"),
        ([(1, HEAD + b"quoted\n")], b"WHquoted\n", b""),
    ],
)
def test_lines_are_labelled_and_a_rank_is_read_back_wherever_the_log_is_cut(
    tmp_path, pieces, merged, of_head
):
    log = merge(tmp_path, pieces)
    assert log == merged.replace(b"H", HEAD).replace(b"W", WORKER)
    for cut in range(len(log)):
        assert only(0, [log[:cut], log[cut:]]) == of_head
    assert only(0, re.findall(b".", log, re.DOTALL)) == of_head


def test_lines_without_a_prefix_belong_to_rank_zero():
    log = WORKER + b"set\n" + WORKER + b"up\nrun\n(he"
    assert (only(0, [log]), only(1, [log])) == (b"run\n(he", b"set\nup\n")


def test_a_kill_in_any_write_loses_and_doubles_nothing(tmp_path, monkeypatch):
    chance, real_pwrite = random.Random(3), os.pwrite
    outputs = [b"".join(b"%d-%d\n" % (node, n) for n in range(1000, 1300)) for node in (0, 1)]

    def mortal_pwrite(descriptor, data, position):
        if chance.random() < 0.8:
            return real_pwrite(descriptor, data, position)
        # The state is one page, which a kill does not tear.
        if len(data) != merged_log.SLOT_BYTES:
            real_pwrite(descriptor, data[: chance.randrange(len(data))], position)
        raise InterruptedError

    monkeypatch.setattr(os, "pwrite", mortal_pwrite)
    shown, kills = b"", 0
    while True:
        try:
            log = MergedLog(tmp_path / "log", tmp_path / "journal", lambda: None)
            while behind := [n for n in (0, 1) if log.offset(n) < len(outputs[n])]:
                node = chance.choice(behind)
                data = outputs[node][log.offset(node) :][: 7 * chance.randint(1, 9)]
                log.append(node, line_prefix(node, node), data)
            break
        except InterruptedError:
            kills += 1
            assert (tmp_path / "log").read_bytes().startswith(shown)
            shown = (tmp_path / "log").read_bytes()
    assert kills > 20
    assert [only(rank, [(tmp_path / "log").read_bytes()]) for rank in (0, 1)] == outputs
