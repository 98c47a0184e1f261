"""How a line is read: what is ours, what is the user's command, and what is refused."""

import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sky_jupyter.commands import task_flags
from sky_jupyter.commands.dispatch import resolve
from sky_jupyter.commands.parse import parse
from sky_jupyter.commands.verbs import jobs, tasks
from sky_jupyter.commands.words import Line
from sky_jupyter.errors import SkyError, Unsupported, UsageError


def read(line, *, in_notebook):
    command, path = resolve([word.typed for word in line.words])
    return parse(command, path, line, in_notebook=in_notebook)


def magic(text, **variables):
    return read(Line.from_text(text, variables), in_notebook=True)


def terminal(text):
    return read(Line.from_argv(shlex.split(text)), in_notebook=False)


@pytest.fixture(params=[magic, terminal])
def either(request):
    return request.param


@pytest.mark.parametrize(
    "line",
    [
        "launch -c a -d task.yaml",
        "launch task.yaml --cluster a --detach-run",
        "launch --cluster=a task.yaml -yd",
        "launch -dca task.yaml",
        "launch -dc a task.yaml",
    ],
)
def test_flags_are_taken_in_any_place_and_spelling(either, line):
    args = either(line)
    assert (args.get(tasks.CLUSTER), args.has(tasks.DETACH)) == ("a", True)
    assert (args.task_file, args.warnings) == ("task.yaml", [])


@pytest.mark.parametrize(
    ("line", "cluster", "script"),
    [
        ("exec a python train.py --lr 0.1", "a", "python train.py --lr 0.1"),
        ("exec a 'echo $HOME && ls' -d", "a", "echo $HOME && ls"),
        ("exec a python -c 'print(1)'", "a", "python -c 'print(1)'"),
        ("exec -c a pip install -r needs.txt", "a", "pip install -r needs.txt"),
        ("exec a -- python t.py --config big.yaml", "a", "python t.py --config big.yaml"),
        ("exec a 'python t.py --config big.yaml'", "a", "python t.py --config big.yaml"),
        ("exec a python t.py --help", "a", "python t.py --help"),
        ("exec -- ls -d", None, "ls -d"),
        ("exec 'echo hi'", None, "echo hi"),
    ],
)
def test_a_shell_command_keeps_its_own_flags_and_quotes(either, line, cluster, script):
    args = either(line)
    assert (args.get(tasks.EXEC_CLUSTER) or args.get(tasks.CLUSTER)) == cluster
    assert args.script == script


def test_a_flag_that_could_belong_to_either_side_is_refused(either):
    with pytest.raises(UsageError, match=r"--config could be a flag of `exec`(?s:.*)put --"):
        either("exec a python train.py --config big.yaml")


def test_our_flags_after_a_one_word_command_are_ours_and_we_say_so(either):
    args = either("launch nvidia-smi -c a")
    assert (args.script, args.get(tasks.CLUSTER)) == ("nvidia-smi", "a")
    assert "-c is read as a flag of `launch`" in args.warnings[0]


@pytest.mark.parametrize(
    "script",
    [
        'echo "$x  {x}" | tr a b >out; ls *.py',
        "x='a  b';env",
        "x='a b' env -u y",
        "for i in {1..3}; do echo $i; done",
    ],
)
def test_a_shell_command_on_a_magics_line_is_passed_as_typed(script):
    assert magic(f"exec a {script}  # a comment", x="python's", i=7).script == script


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.text(), min_size=2, max_size=4))
def test_any_arguments_after_two_dashes_reach_the_command_unchanged(argv):
    args = read(Line.from_argv(["exec", "a", "--", "echo", *argv]), in_notebook=False)
    assert shlex.split(args.script) == ["echo", *argv]


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(st.text(alphabet="ab '\"\\-=", max_size=12))
def test_a_magics_line_splits_as_a_shell_would(text):
    try:
        expected = shlex.split(f"{text}z")
    except ValueError:
        with pytest.raises(UsageError, match="never closed"):
            Line.from_text(f"{text}z", {})
    else:
        assert [word.value for word in Line.from_text(f"{text}z", {}).words] == expected


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("$x", "two words"),
        ("{x}", "two words"),
        ("${x}", "two words"),
        ('"<$x>"', "<two words>"),
        ("{n}-$n", "3-3"),
        ("$nested", "$x 'quoted' --gpus"),
        ("$dash", "--gpus"),
        ("'$x {x}'", "$x {x}"),
        (r"\$x", "$x"),
        ("$HOME/{unknown}/$xx", "$HOME/{unknown}/$xx"),
    ],
)
def test_a_python_variable_expands_once_into_one_argument(typed, value):
    variables = {"x": "two words", "n": 3, "nested": "$x 'quoted' --gpus", "dash": "--gpus"}
    args = magic(f"launch --env A={typed} -c {typed}", **variables)
    assert (args.get(task_flags.ENV), args.get(tasks.CLUSTER)) == (f"A={value}", value)


def test_a_variable_may_name_the_task_file_but_not_a_command():
    assert magic("launch {stem}.yaml", stem="train").task_file == "train.yaml"
    assert magic("launch $command", command="rm it").script == "$command"


def test_an_expression_in_braces_is_refused_and_not_sent_as_text():
    with pytest.raises(UsageError, match=r"\{config.lr\} is an expression"):
        magic("launch --env LR={config.lr}", config=object())


def test_the_recorded_command_has_no_values_of_envs_or_secrets():
    args = magic(
        "launch -c $c --env A=1x --env=B=2x --secret C=$t --secret $t t.yaml", c="a", t="3x"
    )
    assert args.spell("%sky") == (
        "%sky launch -c a --env A --env B --secret C --secret '$t' t.yaml"
    )


def test_a_job_id_alone_means_the_default_cluster(either):
    args = either("logs 3 4")
    assert (args.get(jobs.CLUSTER), args.all(jobs.SHOWN)) == (None, [3, 4])


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("launch --fast t.yaml", "launch --fast"),
        ("launch nvidia-smi --fast", "launch --fast"),
        ("launch --resize", "launch --resize"),
        ("status --kubernetes=x", "status --kubernetes"),
        ("bench down b --exclude c", "bench down --exclude"),
        ("jobs cancel 1 --graceful", "jobs cancel --graceful"),
        ("jobs cancel -u", "jobs cancel -u"),
        ("api start --deploy", "api start --deploy"),
    ],
)
def test_what_skypilot_has_and_we_lack_is_refused_by_name(either, line, name):
    with pytest.raises(Unsupported, match=f"`{name}` is not supported in this version"):
        either(line)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("lanch", "no command `lanch`. Did you mean launch?"),
        ("secret sett A", "no command `secret sett`. Did you mean set?"),
        ("ls", "no command `ls`. Did you mean status?"),
        ("kill 1", "Did you mean cancel?"),
        ("delete a", "Did you mean down?"),
        ("jobs status", "Did you mean queue?"),
        ("storage rm a", "Did you mean delete?"),
        ("serve launch", "Did you mean up?"),
        ("jobs logs night", "not 'night'. For a job's name, write -n NAME."),
        ("launch --gpu A10", "no flag --gpu. Did you mean --gpus?"),
        ("launch t.yaml --clus a", "no flag --clus. Did you mean --cluster?"),
        ("launch 'echo hi' --detach", "Did you mean --detach-run?"),
        ("launch -c", "-c needs a value"),
        ("launch -c --gpus A10", "-c needs a value"),
        ("launch -c a -c b", "given twice"),
        ("launch --no-setup=false", "--no-setup takes no value"),
        ("launch a.yaml b.yaml", "did not expect word 2"),
        ("logs a first", "JOB_ID must be a whole number from 1, not 'first'"),
        ("logs a --tail -1", "--tail must be a whole number from 0"),
        ("status -o xml", "--output must be table or json"),
        ("down ''", "CLUSTER must be a name"),
        ("secret set", "`secret set` needs NAME"),
        ("api stop now", "did not expect 'now'"),
    ],
)
def test_a_mistake_gets_one_message_that_names_it(either, line, message):
    with pytest.raises(UsageError) as raised:
        either(line)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    "line",
    ["launch --secrte=A=hunter2", "launch t.yaml --secret A hunter2", "secret set A b hunter2"],
)
def test_a_mistake_never_repeats_what_may_be_a_secret(either, line):
    with pytest.raises(SkyError) as raised:
        either(line)
    assert "hunter2" not in str(raised.value)


def test_rerun_and_replace_are_only_for_cells():
    assert magic("launch --rerun --replace").has(tasks.RERUN)
    with pytest.raises(UsageError, match="--rerun is only for notebook cells"):
        terminal("launch --rerun")
