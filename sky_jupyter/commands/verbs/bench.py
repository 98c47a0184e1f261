"""`bench`: running one task on several candidates, and comparing them."""

from __future__ import annotations

import dataclasses
import itertools
import math
from typing import TYPE_CHECKING

from sky_jupyter.commands import bench_views
from sky_jupyter.commands.arguments import Arguments
from sky_jupyter.commands.declare import Command, Flag, Group, Param, minutes, not_blank
from sky_jupyter.commands.frontend import Frontend
from sky_jupyter.commands.plan_view import DRYRUN_FLAGS, Approval, is_dry_run, show_dry_run
from sky_jupyter.commands.task_flags import TASK_FLAGS
from sky_jupyter.commands.task_input import read_tasks
from sky_jupyter.commands.verbs import tasks
from sky_jupyter.commands.verbs.autostop import SEND_CREDENTIALS
from sky_jupyter.commands.verbs.deleting import chosen_patterns
from sky_jupyter.commands.verbs.shared import ASYNC, YES, submitting
from sky_jupyter.errors import JobFailed, Run

if TYPE_CHECKING:
    from sky_jupyter.bench_records import BenchmarkInfo
    from sky_jupyter.client.benchmarks import Benchmarks
    from sky_jupyter.plan_records import Plan
    from sky_jupyter.spec import Resources, Task


def _alternatives(text: str) -> list[str]:
    if not all(values := [each.strip() for each in text.split(",")]):
        raise ValueError("one or more values with commas between them")
    return list(dict.fromkeys(values))


NAME = Flag(
    "-b --benchmark",
    "The benchmark. By default, it is named after the task, or else the notebook.",
    "NAME",
    convert=not_blank,
)
DURATION = Flag(
    "--duration", "End each candidate once it has run this long, as in 5m.", "TIME", convert=minutes
)
IDLE = Flag(
    "-i --idle-minutes-to-autostop",
    "With the broker off, a finished candidate ends its bill after this long. By default, 30.",
    "MINUTES",
    convert=minutes,
)
DETACH = Flag("-d --detach-run", "Return once it is recorded.")
RERUN = Flag("--rerun", "Replace the finished benchmark of that name.", notebook_only=True)
ONE = Param("BENCHMARK", "The benchmark.", convert=not_blank, required=True)
LISTED = Param("BENCHMARK", "Names or globs. By default, all.", convert=not_blank, repeats=True)
CHOSEN = Param("BENCHMARK", "Names or globs.", convert=not_blank, repeats=True)
ALL = Flag("-a --all", "Every benchmark.")

# The task flags that here take several values, by the override that each sets.
_VARIED = {
    flag.keyword: dataclasses.replace(
        flag, help=f"{flag.help} With commas, a candidate for each.", convert=_alternatives
    )
    for flag in TASK_FLAGS
    if flag.name in ("--infra", "--cpus", "--memory", "--gpus", "--instance-type")
}
_FIXED = [it for it in TASK_FLAGS if it.name not in {each.name for each in _VARIED.values()}]


class _Approval(Approval):
    def question(self, plan: Plan) -> str:
        from sky_jupyter.plan_text import spell_hourly

        price = spell_hourly(plan.most_hourly_usd or 0)
        return f"Launch these candidates (up to {price} together)?"


def _benchmarks(front: Frontend) -> Benchmarks:
    from sky_jupyter.client.benchmarks import Benchmarks

    return Benchmarks(front.client.connection)


def _candidates(args: Arguments, task: Task) -> list[Resources]:
    from sky_jupyter.bench_records import check_candidate_count
    from sky_jupyter.spec import Overrides

    varied = {key: args.get(flag) for key, flag in _VARIED.items() if args.has(flag)}
    check_candidate_count(math.prod(map(len, varied.values())))
    found: list[Resources] = []
    for values in itertools.product(*varied.values()):
        flags = Overrides(**dict(zip(varied, values, strict=True)))
        for base in task.resources:
            changed = task.from_yaml_config({"resources": base.to_yaml_config()}, flags)
            found += [each for each in changed.resources if each not in found]
    return found


def _launch(front: Frontend, args: Arguments) -> None:
    tasks.require_task(args, "a task file or a shell command")
    task = read_tasks(front, args).only_task()
    with submitting(front, "bench", "ls") as progress:
        admitted = _benchmarks(front).launch(
            task,
            args.get(NAME),
            _candidates(args, task),
            duration_minutes=args.get(DURATION),
            idle_minutes=args.get(IDLE),
            dry_run=is_dry_run(args),
            approve=_Approval(front, asks=not args.has(YES)),
            config=tasks.read_config(args),
            origin=tasks.origin_of(front, args, RERUN),
            progress=progress,
        )
    if admitted.plan:
        show_dry_run(front, args, admitted.plan)
        return
    assert admitted.benchmark
    name = admitted.benchmark.name
    if admitted.is_attached:
        front.say(f"This is benchmark {name}, from an earlier run. To measure again, add --rerun.")
    if args.has(DETACH) or args.has(ASYNC):
        front.say(f"Benchmark {name} is recorded: {front.spell('bench', 'show', name)}")
        return
    candidates = _follow(front, name).candidates
    bench_views.show_results(front, candidates)
    # That one candidate cannot do the work is a result like any other.
    if not any(each.status in ("SUCCEEDED", "MEASURED") for each in candidates):
        cluster = next((each.cluster for each in candidates if each.cluster), None)
        fix = Run("logs", cluster) if cluster else None
        raise JobFailed(f"No candidate of benchmark {name!r} succeeded.", fix=fix)


def _follow(front: Frontend, name: str) -> BenchmarkInfo:
    said: set[str] = set()

    def report(benchmark: BenchmarkInfo) -> None:
        for each in benchmark.candidates:
            if (line := f"{each.name}: {each.status}. {each.reason or ''}".strip()) not in said:
                said.add(line)
                front.say(line)

    try:
        return _benchmarks(front).wait(name, on_news=report)
    except KeyboardInterrupt:
        front.say(f"Stopped watching. To end it: {front.spell('bench', 'down', name)}")
        raise


def _chosen(front: Frontend, args: Arguments, question: str) -> list[str]:
    patterns = chosen_patterns(args, CHOSEN, ALL, listed_by="ls")
    names = [each.name for each in _benchmarks(front).ls(patterns)]
    if not names:
        front.say("No benchmark matches.")
    elif not args.has(YES):
        front.confirm(question.format(", ".join(names)))
    return names


def _down(front: Frontend, args: Arguments) -> None:
    names = _chosen(front, args, "Delete the clusters of {}?")
    for name in names:
        _benchmarks(front).down(name)
        front.say(f"Deleting the clusters of {name}.")
    for name in () if args.has(ASYNC) else names:
        _follow(front, name)
        front.say(f"Benchmark {name} has no clusters left. Its results are kept.")


def _delete(front: Frontend, args: Arguments) -> None:
    for name in _chosen(front, args, "Forget the results of {}?"):
        _benchmarks(front).delete(name)
        front.say(f"Benchmark {name} is deleted.")


BENCH = Group(
    "bench",
    "Run one task on several candidates, and compare the time and cost of a step.",
    members=(
        Command(
            "launch",
            "Run a task on a new cluster for each candidate, and delete each when it is done.",
            _launch,
            params=(tasks.ENTRY,),
            flags=(
                *(NAME, DURATION, IDLE, DETACH, ASYNC, YES, RERUN, *DRYRUN_FLAGS),
                *(tasks.CONFIG, SEND_CREDENTIALS, *_VARIED.values(), *_FIXED),
            ),
            takes_body=True,
            example="-b resnet --gpus T4,L4,A10 --duration 5m task.yaml",
        ),
        Command(
            "ls",
            "List benchmarks.",
            lambda front, args: _benchmarks(front).ls(args.all(LISTED)),
            params=(LISTED,),
            view=bench_views.BENCHMARK_TABLE,
        ),
        Command(
            "show",
            "List a benchmark's candidates, and chart the seconds and dollars of a step.",
            lambda front, args: _benchmarks(front).get(args.get(ONE)).candidates,
            params=(ONE,),
            view=bench_views.CANDIDATE_TABLE,
            example="resnet",
        ),
        Command(
            "down",
            "Delete a benchmark's clusters now, and keep its results.",
            _down,
            params=(CHOSEN,),
            flags=(ALL, YES, ASYNC),
            unsupported="-e --exclude",
            example="resnet",
        ),
        Command(
            "delete",
            "Forget the results of finished benchmarks. Logs and costs are kept.",
            _delete,
            params=(CHOSEN,),
            flags=(ALL, YES),
            example="resnet",
        ),
    ),
)
