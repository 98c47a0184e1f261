"""What a real kernel does with the text of a `%sky` line or a `%%sky` cell. No broker runs."""

import json

import pytest

from tests.support.kernels import Kernel


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    (folder / "task.yaml").write_text("name: from-file\nrun: echo hi\n")
    return folder


@pytest.fixture(scope="module")
def kernel(folder):
    with Kernel(folder, env={"SKY_JUPYTER_HOME": str(folder / "home")}) as kernel:
        assert kernel.run("%load_ext sky_jupyter").outputs == []
        yield kernel
    assert not (folder / "home").exists()


def task_of(kernel, code):
    cell = kernel.run(code)
    assert cell.error is None, cell.text
    (task,) = json.loads(cell.text)
    return task


@pytest.mark.parametrize(
    "body",
    [
        "python <<END\n>>> 1 + 1\n... more\n    >>> indented\nEND\n",
        "In [1]: prompt\n   ...: more\n",
        "echo a\n   \n\techo '$x {x}' \"\\n\" \\\n  %s é \u2028 \x0c?\n\n\n",
        "# %%sky launch\n!ls\n%sky status?\n",
    ],
)
def test_the_body_is_kept_exactly_as_typed(kernel, body):
    kernel.run("x = 'expanded'")
    assert task_of(kernel, f"%%sky validate --json\n{body}")["run"] == body


def test_a_yaml_block_keeps_its_prompts_and_indents(kernel):
    task = task_of(kernel, "%%sky validate --json\nrun: |\n  python <<E\n  >>> 1\n  E\nname: n")
    assert task == {"name": "n", "run": "python <<E\n>>> 1\nE\n"}


@pytest.mark.parametrize("body", ["", "\n", "\n# Nothing here.\n"])
def test_an_empty_body_works_when_the_line_names_a_file(kernel, body):
    assert task_of(kernel, f"%%sky validate task.yaml --json{body}")["name"] == "from-file"


def test_comments_may_stand_above_and_a_backslash_continues_the_line(kernel):
    task = task_of(kernel, "# Train it.\n\n%%sky validate --json \\\n  -n long  # Why.\necho hi")
    assert task == {"name": "long", "run": "echo hi\n"}


@pytest.mark.parametrize(
    ("top", "line"), [("%%sky launch", 3), ("\n# Comment.\n%%sky launch \\\n -c a", 6)]
)
def test_an_error_gives_the_cells_own_line(kernel, top, line):
    cell = kernel.run(f"{top}\nrun: echo\nresorces: {{}}")
    assert f"line {line}" in cell.text
    assert "resources" in cell.text


def test_an_error_is_short_and_spells_its_fix_as_a_magic(kernel):
    cell = kernel.run("%sky launch --gpu A10\nprint('went on')")
    message = "`launch` has no flag --gpu. Did you mean --gpus?\nRun: %sky help launch"
    assert (cell.text, cell.error["evalue"]) == (f"UsageError: {message}\n", message)


def test_an_error_stays_short_while_an_exception_group_is_handled(kernel):
    cell = kernel.run("try: raise ExceptionGroup('g', [OSError()])\nexcept Exception:\n  %sky x")
    assert cell.text == "UsageError: There is no command `x`.\nRun: %sky help\n"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("%%sky launch task.yaml\nrun: other", "and the cell has a body too"),
        ("%%sky launch train\nrun: other", "To name a cluster, write -c NAME"),
        ("%%sky launch -c a", "needs a task in the cell's body"),
        ("%%sky status\nrun: other", "`status` takes no cell body"),
        ("%%sky\nrun: other", "The line names no command"),
        ("%sky exec a echo it's", "never closed"),
        ("%sky secret set ABSENT_NAME", "no value for the secret ABSENT_NAME in the environment"),
    ],
)
def test_nothing_typed_is_dropped_and_nothing_waits_for_input(kernel, code, message):
    assert message in kernel.run(code).error["evalue"]


def test_variables_expand_from_a_function_too_but_not_from_ipythons_own(kernel):
    kernel.run("outer = 'a b'")
    code = "def f(inner):\n  %sky validate task.yaml --json --env A=$outer,{inner},$In\nf(2)"
    assert task_of(kernel, code)["envs"] == {"A": "a b,2,$In"}


def test_a_line_may_end_in_a_question_mark(kernel):
    task = task_of(kernel, "if True:\n    %sky validate task.yaml --json --env A=what?")
    assert task["envs"] == {"A": "what?"}


@pytest.mark.parametrize(
    "code",
    [
        "%%sky validate --secret T=hunter2\nenv",
        "%%sky validate\nsecrets: {T: hunter2}",
        "%%sky validate --env T=hunter2\nsecrets: {T: }",
    ],
)
def test_a_secret_typed_into_a_cell_gets_a_warning_with_the_better_way(kernel, code):
    cell = kernel.run(code)
    assert "Warning: The value of the secret T is typed in this cell" in cell.text
    assert "jupyter sky secret set T" in cell.text
    assert "hunter2" not in str(cell.messages[2:])


@pytest.mark.parametrize("flag", ["--secret T=$token", "--secret T", "--secret $token"])
def test_a_secret_from_the_kernel_gets_no_warning_and_is_never_shown(kernel, flag):
    kernel.run("import os; token = os.environ['T'] = 'hunter2'")
    cell = kernel.run(f"%%sky validate {flag}\nenv")
    assert (cell.error is None) == (flag != "--secret $token")
    assert "Warning" not in cell.text
    assert "hunter2" not in str(cell.messages)


def test_a_listing_is_escaped_html_with_a_plain_twin(kernel):
    cell = kernel.run("%%sky validate --image-id '<img/src=x>' -t '<b>x</b>'\nenv")
    assert "&lt;b&gt;x&lt;/b&gt;" in cell.html
    assert "<b>" not in cell.html
    assert cell.text.startswith("NAME  NODES  RESOURCES\n")
    assert "<b>x</b>" in cell.text


def test_help_is_spelled_for_a_notebook(kernel):
    assert kernel.run("%sky").text.startswith("Usage: %sky COMMAND")
    assert "--rerun" in kernel.run("%%sky launch --help").text


def test_loading_is_light_repeatable_and_can_be_undone(folder):
    hooks = (
        "print(len(ip.input_transformers_cleanup), len(ip.Completer.custom_matchers), "
        "len(ip.input_transformer_manager.token_transformers))"
    )
    with Kernel(folder) as kernel:
        before = kernel.run(f"import sys; ip = get_ipython(); known = set(sys.modules); {hooks}")
        loaded = kernel.run(f"%load_ext sky_jupyter\n{hooks}")
        imported = kernel.run("print(*set(sys.modules) - known)").text.split()
        assert not {"httpx", "yaml", "ipywidgets", "sky_jupyter.commands"} & set(imported)
        again = "%reload_ext sky_jupyter\nsys.modules['sky_jupyter'].load_ipython_extension(ip)"
        assert kernel.run(f"{again}\n{hooks}").text == loaded.text != before.text
        assert kernel.run(f"%unload_ext sky_jupyter\n{hooks}").text == before.text
        assert "not found" in kernel.run("%sky").error["evalue"]
