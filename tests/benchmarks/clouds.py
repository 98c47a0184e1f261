"""What many providers cost beside one. Needs root, openssh-server and the clouds' extras."""

import asyncio
import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import sky_jupyter as sky
from sky_jupyter.providers import NodeRequest
from tests.benchmarks.harness import Result, benchmark, medians, seconds
from tests.providers.found import bed_class
from tests.support.clouds import seal, together
from tests.support.clouds.found import FOLDERS, stand_in_class
from tests.support.homes import dispose_of

ROUNDS = 7
CLOUDS = [name for name in FOLDERS if name != "nimbus"]
# Added to each call, as distance would.
ROUND_TRIP_SECONDS = 0.5
CLUSTERS = 200
PAGE_SIZE = 50
LOADING = """
import pathlib, sys, time, psutil
began = time.perf_counter()
import sky_jupyter.broker.broker
from sky_jupyter.providers import ProviderContext, registry
names = registry.provider_names()
built = [registry.load_provider(it, ProviderContext(pathlib.Path(sys.argv[1], it)))
         for it in sys.argv[2:] or names]
print(time.perf_counter() - began, psutil.Process().memory_info().rss / 1e6)
"""


@benchmark
def clouds_not_enabled(folder):
    """A broker builds every provider as it starts."""

    def loading(figure, *names):
        argv = [sys.executable, "-c", LOADING, folder, *names]
        return lambda: float(subprocess.check_output(argv).split()[figure])

    for figure, (what, unit) in enumerate([("Import time", "s"), ("Memory", "MB")]):
        ours, baseline = medians(
            ROUNDS, loading(figure), loading(figure, "local", "ssh", "kubernetes")
        )
        what = f"{what} of a broker with every provider, none enabled"
        yield Result(what, ours, "without the clouds and Slurm", baseline, 1.05, unit)


@benchmark
def clouds_together(folder):
    home = Path(os.environ["SKY_JUPYTER_HOME"])
    with contextlib.ExitStack() as stack:
        stack.enter_context(seal.sealed(seal.fetch_runtime(folder / "wheels")))
        clouds = [stack.enter_context(stand_in_class(name)(folder / name)) for name in CLOUDS]
        names = [cloud.name for cloud in clouds]
        variables = together.sign_in(clouds, home, folder / "user", allowed_clouds=names)
        stack.enter_context(mock.patch.dict(os.environ, variables))
        stack.callback(dispose_of, home)
        assert {each.status for each in sky.check(names)} == {"enabled"}
        for name in names:
            task = sky.Task(run="true", resources=sky.Resources(infra=name, autostop=False))
            assert sky.launch(task, f"on-{name}").wait(300) == "SUCCEEDED", name
        for cloud in clouds:
            stack.callback(cloud.on_call(lambda _: time.sleep(ROUND_TRIP_SECONDS)))

        def refresh(chosen):
            found = sky.status([f"on-{name}" for name in chosen], refresh=True)
            assert [each.status for each in found] == ["UP"] * len(chosen)

        for what, ask in (("`check`", sky.check), ("`status --refresh`", refresh)):
            choices = [names, *([name] for name in names)]
            ours, *alone = medians(3, *(_timing(ask, chosen) for chosen in choices))
            slowest, name = max(zip(alone, names, strict=True))
            what = f"{what} over {len(names)} clouds"
            yield Result(what, ours, f"the slowest alone, {name}", slowest, 1.3)


def _timing(ask, chosen):
    return lambda: seconds(lambda: ask(chosen))


@benchmark
def clouds_refresh_calls(folder):
    """The provider is asked about each cluster at once, as by a refresh. No instance boots."""
    for name in ("aws", "gcp", "azure", "oci"):
        with seal.sealed(), stand_in_class(name)(folder / name / "cloud", boots=False) as cloud:
            ours, baseline = asyncio.run(_count_calls(cloud, folder / name))
        what = f"Calls to refresh {CLUSTERS} clusters in a region of {name}"
        yield Result(what, ours, "one paged listing", baseline, 1, "calls")


async def _count_calls(cloud, folder):
    async def calls_for(names):
        cloud.calls.clear()
        assert all(await asyncio.gather(*map(bed.nodes, names)))
        return len(cloud.calls)

    cloud.lag(0)
    cloud.fill_pages(PAGE_SIZE)
    names = [f"c{number}" for number in range(CLUSTERS)]
    # Nothing will answer, and knocking at each would take the whole machine.
    with mock.patch("sky_jupyter.providers.vm.machine.Machine.watch_boot"):
        async with bed_class(cloud.name).on(cloud, folder, None) as bed:
            offer = (await bed.offers())[0]
            for name in names:
                await bed.provider.create(NodeRequest(offer, 1, bed.tags_of(name)), name)
            await calls_for(names)
            return await calls_for(names), await calls_for(names[:1])
