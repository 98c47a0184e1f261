import json
import math
import os
import subprocess
import sys

import pytest

from node_runtime.host import cgroups, gpus
from node_runtime.host.gpus import GpuQuery, catalog_name
from node_runtime.host.inventory import Inventory, take_inventory
from node_runtime.wire import from_json, to_json
from tests.support.gpus import install_fake_nvidia_smi


@pytest.mark.parametrize(
    ("product", "memory_gb", "name"),
    [
        ("Tesla T4", 15, "T4"),
        ("NVIDIA A10", 22.5, "A10"),
        ("NVIDIA A10G", 22.5, "A10G"),
        ("NVIDIA A100-PCIE-40GB", 40, "A100"),
        ("NVIDIA A100 80GB PCIe", 80, "A100-80GB"),
        ("NVIDIA H100 80GB HBM3", 79.6, "H100"),
        ("NVIDIA GH200 480GB", 95.6, "GH200"),
        ("NVIDIA L40S", 45, "L40S"),
        ("Tesla V100-SXM2-16GB", 16, "V100"),
        ("Tesla V100-SXM2-32GB", 32, "V100-32GB"),
        ("NVIDIA GB10", None, "GB10"),
        ("NVIDIA GeForce RTX 4090", 24, "RTX4090"),
        ("NVIDIA GeForce RTX 3060 Laptop GPU", 6, "RTX3060"),
        ("NVIDIA GeForce GTX 1080 Ti", 11, "GTX1080-Ti"),
        ("NVIDIA RTX A6000", 48, "RTXA6000"),
        ("NVIDIA RTX 6000 Ada Generation", 48, "RTX6000-Ada"),
        ("Quadro P4000", 8, "P4000"),
        ("NVIDIA TITAN RTX", 24, "TITANRTX"),
    ],
)
def test_gpus_are_named_as_in_the_catalogs(product, memory_gb, name):
    assert catalog_name(product, memory_gb) == name


@pytest.mark.parametrize(
    ("visible", "indexes"),
    [
        (None, [0, 1, 2]),
        ("", []),
        ("-1", []),
        ("2, 0", [2, 0]),
        ("1,7,0", [1]),
        ("GPU-0002", [2]),
        ("GPU-000", []),
    ],
)
def test_visible_devices_are_read_as_cuda_reads_them(tmp_path, visible, indexes):
    path = install_fake_nvidia_smi(tmp_path, ["T4"] * 3)
    inventory = take_inventory(str(tmp_path), GpuQuery(str(path), visible))
    assert [gpu.index for gpu in inventory.gpus] == indexes
    assert from_json(Inventory, json.loads(json.dumps(to_json(inventory)))) == inventory


@pytest.mark.parametrize(
    ("script", "seconds", "note"),
    [
        ("echo Driver/library version mismatch; exit 18", 60, "version mismatch"),
        ("echo nonsense", 60, "nonsense"),
        ("/bin/sleep 600", 0.1, "did not answer"),
    ],
)
def test_a_broken_nvidia_smi_is_reported_not_taken_for_no_gpu(
    tmp_path, monkeypatch, script, seconds, note
):
    monkeypatch.setattr(gpus, "TIMEOUT_SECONDS", seconds)
    path = install_fake_nvidia_smi(tmp_path, [])
    (path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
    inventory = take_inventory(str(tmp_path), GpuQuery(str(path)))
    assert inventory.gpus == []
    assert note in inventory.gpu_note


@pytest.mark.parametrize(
    ("membership", "files", "limits"),
    [
        (
            "0::/hub/user",
            {
                "hub/user/cpu.max": "150000 100000",
                "hub/user/memory.max": "max",
                "hub/memory.max": "512",
            },
            (1.5, 512),
        ),
        (
            "4:memory:/docker/1\n2:cpu,cpuacct:/docker/1",
            {
                "memory/memory.limit_in_bytes": "512",
                "cpu,cpuacct/cpu.cfs_quota_us": "50000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
            },
            (0.5, 512),
        ),
        ("0::/", {"cpu.max": "max 100000"}, (math.inf, math.inf)),
    ],
)
def test_the_tightest_cgroup_limit_counts(tmp_path, membership, files, limits):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cgroups.read_limits(tmp_path / "membership", tmp_path) == cgroups.Limits(*limits)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="only Linux has affinity")
def test_only_the_cpus_that_we_may_use_count():
    code = """
import os
from node_runtime.host.inventory import take_inventory
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
print(take_inventory(".", None).cpus)
"""
    assert 0 < float(subprocess.check_output([sys.executable, "-c", code])) <= 1
