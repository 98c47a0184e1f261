import os

import pytest

from sky_jupyter.providers import Caller, ProviderContext
from sky_jupyter.providers.registry import load_provider
from tests.providers.testbed import Testbed

# To run the conformance suite on another provider, write its fixture and name it here.
TESTBEDS = ["local"]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def local(tmp_path):
    context = ProviderContext(tmp_path / "a host")
    caller = Caller({"PATH": os.environ["PATH"]})
    with Testbed(lambda: load_provider("local", context), caller) as testbed:
        yield testbed


@pytest.fixture(params=TESTBEDS)
def testbed(request):
    return request.getfixturevalue(request.param)
