import os
import random
import shutil
import subprocess
import sys

import pytest

from tests.files.rig import file_names, write

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="compares with real git")


def sent(rig, files, rules):
    write(rig.source, dict.fromkeys(files, "x") | rules)
    return file_names(rig.scan()) - rules.keys()


def git(folder, *words):
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "GIT_CONFIG_NOSYSTEM": "1"}
    options = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
    argv = ["git", *options, *words]
    return subprocess.run(argv, cwd=folder, env=environment, capture_output=True, check=True).stdout


def test_skyignore_is_used_alone(rig):
    rules = {".skyignore": "*.log", ".gitignore": "*.csv", "sub/.gitignore": "*"}
    assert sent(rig, ["a.log", "a.csv", "sub/b"], rules) == {"a.csv", "sub/b"}


@pytest.mark.parametrize(
    ("text", "left_out"),
    [
        ("/top", {"top"}),
        ("./top", {"top"}),
        ("top", {"top", "sub/top"}),
        ("  top  \n# data", {"top", "sub/top"}),
        ("data/raw", {"data/raw/a", "sub/data/raw/a"}),
        ("/data/", {"data/raw/a"}),
        ("top\n!/top", {"sub/top"}),
        (".git", {".git/HEAD"}),
        ("[\n\\\n!\n/\n[z-a]", set()),
        ("", set()),
    ],
)
def test_skyignore_patterns(rig, text, left_out):
    files = {"top", "sub/top", "data/raw/a", "sub/data/raw/a", ".git/HEAD"}
    assert files - sent(rig, files, {".skyignore": text}) == left_out


@pytest.mark.parametrize("name", [".skyignore", ".gitignore"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_an_ignore_file_reads_the_same_however_it_was_saved(rig, name, newline, encoding):
    text = newline.join(["secret.env", "# note", "", "données/", "*.log", "!keep.log"])
    files = ["secret.env", "données/a", "a.log", "keep.log"]
    assert sent(rig, files, {name: text.encode(encoding)}) == {"keep.log"}


def test_lines_that_powershell_appended_as_utf16_count(rig):
    rules = {".gitignore": b"a.log\r\n" + ".env\r\n".encode("utf-16-le")}
    assert sent(rig, ["a.log", ".env", "kept"], rules) == {"kept"}


def test_an_accent_matches_however_it_is_composed(rig):
    assert sent(rig, ["cafe\u0301", "kept"], {".gitignore": "caf\xe9"}) == {"kept"}


def test_an_accent_matches_in_an_ascii_locale(rig):
    write(rig.source, {".gitignore": "données", "données": "x"})
    program = (
        "import sys; from pathlib import Path; from sky_jupyter.client.uploads import scan_source;"
        "print(scan_source(Path(sys.argv[1]), what='workdir', notebook=None, scripts='',"
        " home=Path(sys.argv[2]), max_files=9, max_bytes=99).tree.file_count)"
    )
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    argv = [sys.executable, "-c", program, rig.source, rig.client_home]
    assert subprocess.check_output(argv, env=environment) == b"1\n"


def test_gits_rules_never_damage_the_repository_itself(rig):
    files = [".git/logs/HEAD", "logs/a", ".env"]
    assert sent(rig, files, {".gitignore": "logs/\n.*"}) == {".git/logs/HEAD"}


def test_a_repository_inside_another_follows_its_own_rules(rig):
    rules = {
        ".gitignore": "*.pt",
        "lib/.git": "gitdir: ../.git/modules/lib\n",
        ".git/modules/lib/info/exclude": "*.tmp",
    }
    assert sent(rig, ["a.pt", "a.tmp", "lib/a.pt", "lib/a.tmp"], rules) == {"a.tmp", "lib/a.pt"}


def test_an_ignored_folder_can_be_a_source_of_its_own(rig):
    write(rig.source, {".git/HEAD": "x", ".gitignore": "data/\n*.csv", "data/a.csv": "x"})
    assert file_names(rig.scan(rig.source / "data")) == {"a.csv"}


@needs_git
def test_a_worktree_follows_its_repositorys_excludes(rig, tmp_path):
    git(rig.source, "init")
    git(rig.source, "commit", "--allow-empty", "-m", "start")
    git(rig.source, "worktree", "add", str(tmp_path / "work"))
    write(rig.source, {".git/info/exclude": "*.tmp"})
    write(tmp_path / "work", {"a.tmp": "x", "kept": "x"})
    assert file_names(rig.scan(tmp_path / "work")) == {".git", "kept"}


FOLDERS = ["", "a/", "b/", "a/a/", "a/b/", "a/b/a/", "b/x.d/"]
NAMES = ["c", "ab", "x.log", ".hid", "1", "#h", "!n", "s p", "end ", "[", "*"]
GLOBS = [
    *["a", "b", "c", "a", "b", "*", "*", "**", "**", "***", "?", "a*", "*.log", "x.*", ".*"],
    *["[ab]", "[!a]", "[a-c]*", "[[:digit:]]", "\\[", "\\*", "\\#h", "#h", "\\!n", "s p"],
    *["end\\ ", "end ", " a"],
]


def random_rules(dice):
    def pattern():
        glob = "/".join(dice.choices(GLOBS, k=dice.choice([1, 1, 1, 2, 2, 3])))
        before = dice.choice(["", "", "!"]) + dice.choice(["", "", "/"])
        return before + glob + dice.choice(["", "", "/"])

    return "\n".join(pattern() for _ in range(dice.randrange(5)))


@needs_git
@pytest.mark.parametrize("rounds", [100, pytest.param(1000, marks=pytest.mark.exhaustive)])
def test_random_rules_leave_out_what_git_leaves_out(rig, rounds):
    dice = random.Random(0)
    git(rig.source, "init", "--template=")
    write(rig.source, {folder + name: "" for folder in FOLDERS for name in NAMES})
    (rig.source / "b/a").symlink_to("../a")
    for _ in range(rounds):
        places = [".gitignore", "a/.gitignore", "a/b/.gitignore", ".git/info/exclude"]
        rules = {place: random_rules(dice) for place in places}
        write(rig.source, rules)

        ours = {name for name in file_names(rig.scan()) if not name.startswith(".git/")}

        listed = git(rig.source, "ls-files", "-z", "--others", "--exclude-standard")
        assert ours == set(os.fsdecode(listed).split("\0")[:-1]), rules
