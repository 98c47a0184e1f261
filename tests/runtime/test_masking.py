import os
import select
import threading

from hypothesis import given, settings
from hypothesis import strategies as st

from node_runtime.supervisor.masking import MASK, Masker
from node_runtime.supervisor.output import Output


def texts(**sizes):
    return st.text("ab", **sizes).map(str.encode)


def masked(secrets, pieces):
    masker = Masker(secrets)
    return b"".join([*map(masker.feed, pieces), masker.flush()])


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(texts(min_size=4, max_size=7), min_size=1, max_size=3), st.lists(texts(max_size=9)))
def test_wherever_it_is_cut_exactly_the_bytes_of_secrets_are_hidden(secrets, pieces):
    text = b"".join(pieces)
    hidden = {
        index
        for secret in secrets
        for start in range(len(text))
        if text.startswith(secret, start)
        for index in range(start, start + len(secret))
    }

    result = masked(secrets, pieces)

    assert result == masked(secrets, [text])
    assert result.replace(MASK, b"") == bytes(b for i, b in enumerate(text) if i not in hidden)


def test_ordinary_output_is_not_held_back():
    masker = Masker([b"hf_token\n"])

    assert masker.feed(b"half\r 50%") == b"half\r 50%"
    assert masker.feed(b" hf_token") == b" " + MASK


def test_each_line_of_a_long_secret_is_hidden_on_its_own():
    masker = Masker([b"{\nfirst-line-of-it\r\nsecond-line-of-it\n}"])
    shown = masker.feed(b"{ first-line-of-it second-line-of-it }\n") + masker.flush()
    assert shown == b"{ ******** ******** }\n"


def test_a_flood_reaches_the_log_whole_and_masked(tmp_path):
    text = b"".join(b"%d hunter2-hunter2\n" % number for number in range(100_000))
    events = os.open(os.devnull, os.O_WRONLY)
    output = Output(bytes(tmp_path / "log"), [b"hunter2-hunter2"], events)

    def flood():
        with open(output.job_end, "wb") as pipe:
            pipe.write(text)

    threading.Thread(target=flood, daemon=True).start()
    while output.is_open:
        select.select([output.pipe], [], [])
        output.copy()
    output.finish_log()
    output.announce_end()
    os.close(output.pipe)

    assert (tmp_path / "log").read_bytes() == text.replace(b"hunter2-hunter2", MASK)
