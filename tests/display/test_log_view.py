import ipywidgets
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sky_jupyter.notebook.display.log_view import LogView
from sky_jupyter.notebook.display.scrollback import MAX_LINES
from sky_jupyter.notebook.display.terminal import Terminal


class Page:
    def __init__(self):
        self.terminal = Terminal()
        self.view = LogView(self.terminal, ipywidgets.HTML, str)
        self.count = 0

    def add(self, count):
        numbers = range(self.count, self.count + count)
        self.count += count
        return self.feed(b"".join(b"%d\n" % number for number in numbers))

    def feed(self, data):
        self.terminal.feed(data)
        return self.view.paint()

    @property
    def hidden(self):
        return int(self.view.widget.children[0].value or 0)

    @property
    def lines(self):
        values = "".join(block.value for block in self.view.widget.children[1:])
        return values.replace("<pre>\n", "").replace("</pre>", "").splitlines()


@pytest.fixture(autouse=True)
def close_widgets():
    yield
    ipywidgets.Widget.close_all()


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.sampled_from([0, 1, 49, 51, 900, 1100, 5500, 13_000]), max_size=10))
def test_each_line_is_shown_once_or_counted_as_left_out(bursts):
    page = Page()
    for count in bursts:
        page.add(count)
        assert page.lines == [str(number) for number in range(page.hidden, page.count)]
        assert len(page.lines) >= min(page.count, 50)
        assert page.hidden == 0 or page.count > MAX_LINES


EDITS = [b"a\n", b"b\n" * 30, b"c\n" * 70, b"\rbar", b"\x1b[3A", b"\x1b[45A", b"\x1b[J", b"\x1b[2K"]


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.sampled_from(EDITS), max_size=15))
def test_a_line_that_is_written_over_changes_in_whichever_block_holds_it(edits):
    page = Page()
    for edit in edits:
        page.feed(edit)
        assert page.lines == [line.text for line in page.terminal.lines_from(0)]


def test_earlier_lines_are_not_sent_again():
    page = Page()
    page.add(5000)
    assert page.feed(b" 10%") + page.feed(b"\r 20%") + page.feed(b"\nmore\n") < 200


def test_a_flood_sends_only_its_last_lines():
    page = Page()
    assert max(page.add(50_000) for _ in range(3)) < 1000
    assert page.lines[-1] == "149999"


def test_a_long_steady_log_keeps_a_bounded_page():
    page = Page()
    for _ in range(200):
        page.add(800)
    assert len(page.view.widget.children) < 120
    assert 10_000 <= len(page.lines) <= MAX_LINES
