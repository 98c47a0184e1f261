from tests.benchmarks import table
from tests.benchmarks.harness import Result


def test_a_partial_run_replaces_only_its_own_rows():
    def rows(name, *figures):
        return [table.row_of(name, Result(r"`a\b`", each, "Peer", 2, 1.5)) for each in figures]

    empty = f"Before.\n\n{table.HEAD}\n| Another | table |\n"
    earlier = {"kept": rows("kept", 1), "again": rows("again", 1, 2), "gone": rows("gone", 1)}
    page = table.with_rows(empty, earlier, earlier)

    assert table.with_rows(page, {"again": rows("again", 4)}, ["again", "kept"]) == (
        f"Before.\n\n{table.HEAD}"
        "| `again` | `a\\b` | 4 s | Peer: 2 s | 2.00 | 1.5 | missed |\n"
        "| `kept` | `a\\b` | 1 s | Peer: 2 s | 0.50 | 1.5 | met |\n"
        "\n| Another | table |\n"
    )
