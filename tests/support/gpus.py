"""A stand-in for nvidia-smi."""

import shlex
from pathlib import Path

# Product names and MiB as the real program prints them.
_PRODUCTS = {
    "T4": ("Tesla T4", 15360),
    "L4": ("NVIDIA L4", 23034),
    "A10": ("NVIDIA A10", 23028),
    "L40S": ("NVIDIA L40S", 46068),
    "V100": ("Tesla V100-SXM2-16GB", 16384),
    "A100": ("NVIDIA A100-SXM4-40GB", 40960),
    "A100-80GB": ("NVIDIA A100-SXM4-80GB", 81920),
    "H100": ("NVIDIA H100 80GB HBM3", 81559),
    "RTX4090": ("NVIDIA GeForce RTX 4090", 24564),
}
_LOAD_QUERY = "--query-gpu=index,name,utilization.gpu,memory.used,memory.total"


def install_fake_nvidia_smi(folder: Path, names: list[str]) -> Path:
    """Return a folder for `PATH`, whose nvidia-smi lists GPUs of these catalog or product names.

    GPU 0 has the UUID GPU-0000aaaa, and so on. Each call adds a line to `calls` in that folder.
    """
    rows, loads = [], []
    for index, name in enumerate(names):
        product, mebibytes = _PRODUCTS.get(name, (name, 16384))
        rows.append(f"{index}, GPU-{index:04}aaaa, {product}, {mebibytes}")
        loads.append(f"{index}, {product}, 0, 0, {mebibytes}\n")
    answer = f"printf '%s\\n' {shlex.join(rows)}" if rows else "echo No devices were found; exit 6"
    bin_folder = folder / "bin"
    bin_folder.mkdir(parents=True, exist_ok=True)
    (bin_folder / "load").write_text("".join(loads))
    program = bin_folder / "nvidia-smi"
    program.write_text(f"""#!/bin/sh
echo "$*" >> {shlex.quote(str(bin_folder / "calls"))}
if [ "$*" = "{_LOAD_QUERY} --format=csv,noheader,nounits" ]; then
    while IFS= read -r row; do echo "$row"; done < {shlex.quote(str(bin_folder / "load"))}
    exit
fi
[ "$*" = "--query-gpu=index,uuid,name,memory.total --format=csv,noheader,nounits" ] || exit 2
{answer}
""")
    program.chmod(0o755)
    return bin_folder


def set_gpu_load(bin_folder: Path, index: int, percent: int | str, mebibytes: int | str) -> None:
    """Change how busy and how full a GPU is said to be. Each starts idle and empty."""
    rows = [row.split(", ") for row in (bin_folder / "load").read_text().splitlines()]
    rows[index][2:4] = str(percent), str(mebibytes)
    (bin_folder / "next").write_text("".join(", ".join(row) + "\n" for row in rows))
    (bin_folder / "next").replace(bin_folder / "load")
