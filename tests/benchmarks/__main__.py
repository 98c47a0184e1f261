"""Run every benchmark, or those whose names hold the given words, and write their rows."""

import compileall
import os
import sys
import traceback

from tests.benchmarks import table
from tests.benchmarks.harness import PAGE, ROOT, every_benchmark, fresh_home


def measure(name, benchmark):
    rows = []
    with fresh_home() as folder:
        for result in benchmark(folder):
            rows.append(table.row_of(name, result))
            print(rows[-1], flush=True)
    return rows


def main(words):
    known = every_benchmark()
    for word in words:
        if not any(word in name for name in known):
            sys.exit(f"No benchmark's name holds {word!r}. They are: {', '.join(known)}.")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    for package in ("sky_jupyter", "node_kernel", "node_runtime"):
        compileall.compile_dir(ROOT / package, quiet=1)

    failed = []
    print(table.HEAD, end="")
    for name, benchmark in known.items():
        if words and not any(word in name for word in words):
            continue
        try:
            rows = measure(name, benchmark)
        except Exception:
            # One missing program should not cost the rest of an hour's run.
            traceback.print_exc()
            failed.append(name)
        else:
            PAGE.write_text(table.with_rows(PAGE.read_text(), {name: rows}, known))
    if failed:
        sys.exit(f"These failed, and their rows are as they were: {', '.join(failed)}.")


main(sys.argv[1:])
