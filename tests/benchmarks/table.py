"""The table in docs/performance.md. A row begins with the name of the benchmark that wrote it."""

import re

HEAD = "| Benchmark | What | Ours | Baseline | Ratio | Target | |\n|---|---|---|---|---|---|---|\n"
_TABLE = re.compile(re.escape(HEAD) + r"((?:\|.*\n)*)")


def rows_in(page):
    """By benchmark, its lines."""
    found = {}
    for line in _TABLE.search(page)[1].splitlines():
        found.setdefault(line.split("`")[1], []).append(line)
    return found


def row_of(name, result):
    return f"| `{name}` {result.row()}"


def with_rows(page, measured, order):
    """The page with the measured benchmarks' rows replaced. Those not in `order` are dropped."""
    rows = rows_in(page) | measured
    body = "".join(f"{line}\n" for name in order for line in rows.get(name, ()))
    return _TABLE.sub(lambda _: HEAD + body, page, count=1)
