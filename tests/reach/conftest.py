import pytest

from tests.support.reach import cluster_named_box


@pytest.fixture(scope="module")
def node_home(tmp_path_factory):
    """The home of cluster `box`, which a module's tests share."""
    home = tmp_path_factory.mktemp("reach")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SKY_JUPYTER_HOME", str(home))
        with cluster_named_box(home) as found:
            yield found
