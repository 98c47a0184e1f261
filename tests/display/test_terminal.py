import io
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tqdm import tqdm

from sky_jupyter.notebook.display.scrollback import HEAD_LINES, MAX_LINES, MAX_SIZE, size_of
from sky_jupyter.notebook.display.terminal import COLUMNS, Terminal


def play(*chunks):
    terminal = Terminal()
    for chunk in chunks:
        terminal.feed(chunk)
    terminal.close()
    return terminal.scrollback


def numbers(start, end):
    return b"".join(b"%d\n" % number for number in range(start, end))


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (b"", []),
        (b"\na\n\nb", ["", "a", "", "b"]),
        (b"a\r\nb\r\r\n", ["a", "b"]),
        (b" 10%\r 50%\r100%\n", ["100%"]),
        (b"a long line\rshort\n", ["shortg line"]),
        (b"a long line\rshort\x1b[K\n", ["short"]),
        (b"old\x1b[2K\rn", ["n"]),
        (b"abcd\b\b\x1b[1K", ["   d"]),
        (b"|\b/\b-\b\b\bdone", ["done"]),
        (b"one\ntwo\n\x1b[2A1\x1b[K\n", ["1", "two"]),
        (b"one\n\x1b[999A1", ["1ne"]),
        (b"keep\nold\nolder\n\x1b[2F\x1b[Jnew\n", ["keep", "new"]),
        (b"abc\x1b[2Gx\x1b[3Cy", ["axc  y"]),
        (b"keep\n\x1b[2J\x1b[Hthis", ["keep", "this"]),
        (b"\x1b[?25la\x1b(B\x1b7\x07\x00\x1b[>4;2mb\x1b[?25h", ["ab"]),
        (b"\x1b]0;title\x07a\x1b]8;;file:///x\x1b\\b\x1b]8;;\x1b\\", ["ab"]),
        (b"\x1b]0;never closed\nstill here", ["", "still here"]),
        (b"a\tb\x1b[3", ["a\tb"]),
        (b"bad \xff\xfe, cut \xe2\x96", ["bad \ufffd\ufffd, cut \ufffd"]),
    ],
)
def test_a_log_reads_as_it_would_in_a_terminal(log, expected):
    assert [line.text for line in play(log).tail] == expected


def test_nested_tqdm_bars_take_one_line_each():

    out = io.StringIO()
    options = {"file": out, "mininterval": 0, "bar_format": "{desc} {n}/{total}"}
    for _ in tqdm(range(3), "outer", **options):
        for _ in tqdm(range(4), "inner", leave=False, **options):
            pass
    shown = [line.text.strip() for line in play(out.getvalue().encode()).tail]
    assert [text for text in shown if text] == ["outer 3/3"]


PIECES = [
    *(b"text", "█é🙂".encode(), b"\xff", b"\xe2", b"\n", b"\r", b"\b", b"\x07", b"x\n" * 120),
    *(b"\x1b", b"[", b"]", b"\\", b"(", b"3", b";", b"m", b"\x1b]0;t", b"\x1b[A", b"\x1b[K"),
    *(b"\x1b[31m", b"\x1b[0m", b"\x1b[38;2;1;2;3m", b"\x1b[38;5m", b"\x1b[5C", b"\x1b[J"),
]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=20), st.integers(1, 7))
def test_it_makes_no_difference_where_the_log_is_split(pieces, step):
    log = b"".join(pieces)
    chunks = [log[start : start + step] for start in range(0, len(log), step)]
    assert play(*chunks).tail == play(log).tail


def test_a_log_at_the_limit_is_whole():
    log = play(numbers(0, MAX_LINES))
    assert [line.text for line in log.tail] == [str(number) for number in range(MAX_LINES)]


@pytest.mark.parametrize("count", [MAX_LINES + 1, 1_000_000])
def test_a_longer_log_keeps_its_ends_and_counts_the_rest(count):
    log = play(numbers(0, count))
    assert [int(line.text) for line in log.head] == list(range(HEAD_LINES))
    assert [int(line.text) for line in log.tail] == list(range(count - 10_000, count))
    assert log.omitted == count - MAX_LINES


def test_a_long_line_continues_on_the_next():
    assert [len(line.text) for line in play(b"x" * (2 * COLUMNS + 5)).tail] == [COLUMNS, COLUMNS, 5]


def test_colours_count_towards_the_size_limit():
    log = play((b"\x1b[31ma\x1b[32mb" * 500 + b"\n") * 60)
    assert log.omitted > 0
    assert size_of(log.head + log.tail) <= MAX_SIZE


@pytest.mark.parametrize("opening", [b"", b"\x1b]0;"], ids=["line", "escape"])
def test_memory_stays_flat_when_something_never_ends(opening):
    terminal, chunk = Terminal(), b"x" * 1_000_000
    tracemalloc.start()
    try:
        terminal.feed(opening)
        for _ in range(20):
            terminal.feed(chunk)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 4 * MAX_SIZE
