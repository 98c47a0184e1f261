import numpy as np

from sky_jupyter.client.arguments import listed


def test_names_may_be_one_or_none_or_a_column_of_a_table():
    assert (listed("ab"), listed(None)) == (["ab"], [])
    assert listed(np.array(["a", "b"])) == ["a", "b"]
