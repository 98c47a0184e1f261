"""Task, config and env files as different editors save them."""

import pytest

from sky_jupyter.errors import InvalidTask, SkyError
from sky_jupyter.spec import Task, load_config, read_env_file

SAMPLES = [
    pytest.param(Task.from_yaml, "name: a\nrun: |\n  echo é\n  \tls\n", id="task"),
    pytest.param(load_config, "uploads:\n  max_gb: 1 # é\n", id="config"),
    pytest.param(read_env_file, 'A=é\nB="x\ny"\n', id="env"),
]


@pytest.mark.parametrize(("load", "text"), SAMPLES)
@pytest.mark.parametrize(
    ("encoding", "newline"),
    [("utf-8-sig", "\n"), ("utf-8", "\r\n"), ("utf-8", "\r"), ("utf-16", "\r\n"), ("utf-32", "\n")],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, load, text, encoding, newline):
    (tmp_path / "clean").write_text(text, "utf-8")
    (tmp_path / "saved").write_text(text, encoding, newline=newline)
    assert load(tmp_path / "saved") == load(tmp_path / "clean")


@pytest.mark.parametrize(("load", "text"), SAMPLES)
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_an_encoding_that_would_be_a_guess_is_refused(tmp_path, load, text, encoding):
    (tmp_path / "saved").write_text(text, encoding)
    with pytest.raises(SkyError, match=r"(?s)saved, line \d.*Save the file as UTF-8"):
        load(tmp_path / "saved")


def test_an_env_file_keeps_long_runs_of_spaces(tmp_path):
    gap = " \t" * 150
    text = f"#{gap}c\n\nA=x{gap}x{gap}# c\nB='x{gap}\nC={gap}'\nD={gap}\nE{gap}={gap}e{gap}\nF=f"
    (tmp_path / ".env").write_text(text)
    wanted = {"A": f"x{gap}x", "B": f"x{gap}\nC={gap}", "D": "", "E": "e", "F": "f"}
    assert read_env_file(tmp_path / ".env") == wanted


def test_an_env_file_is_not_interpolated(tmp_path):
    (tmp_path / ".env").write_text("# c\nexport A=1\n\nB=${A} # c\nC=\nD='a b'")
    assert read_env_file(tmp_path / ".env") == {"A": "1", "B": "${A}", "C": "", "D": "a b"}


@pytest.mark.parametrize(
    "line", ["hunter2", "T hunter2", "T='hunter2", "T: hunter2", "hunter2+x=="]
)
def test_a_malformed_env_line_is_located_and_not_shown(tmp_path, line):
    (tmp_path / ".env").write_text(f"A=1\n\n\n{line}\nB=2\n")
    with pytest.raises(InvalidTask, match=r"\.env, line 4: ") as raised:
        read_env_file(tmp_path / ".env")
    assert "hunter2" not in str(raised.value).removeprefix(str(tmp_path))
