"""Runs one case in this process, under caps on memory and CPU time, and prints the outcome."""

import os
import resource
import sys
from pathlib import Path

import psutil

from node_runtime.files.errors import TransferError
from sky_jupyter.errors import SkyError
from sky_jupyter.home import HOME_VARIABLE
from sky_jupyter.providers import ProviderError

CAP_BYTES = 1 << 30
CAP_SECONDS = 20
READ = "It was read."


def run_capped(cases):
    name, folder = sys.argv[1], Path(sys.argv[2])
    os.environ[HOME_VARIABLE] = str(folder / "home")
    memory = psutil.Process().memory_info().vms + CAP_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    resource.setrlimit(resource.RLIMIT_CPU, (CAP_SECONDS, CAP_SECONDS))
    try:
        cases[name][0](folder)
    except (SkyError, ProviderError, TransferError) as refusal:
        print(refusal)
    else:
        print(READ)
