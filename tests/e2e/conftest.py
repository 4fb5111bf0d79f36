import json
from contextlib import ExitStack, closing
from functools import partial

import pytest

from e2e.administered import Site
from e2e.peers import Connection


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def connect_with(tmp_path, state):
    """Opens connections that share the test's own state folder."""
    with ExitStack() as stack:

        def connect(sdk, way, command, config=None, **options):
            file = tmp_path / "config.json"
            file.write_text(json.dumps({"state": str(state)} | (config or {})))
            return stack.enter_context(closing(Connection(sdk, way, file, command, **options)))

        yield connect


@pytest.fixture(params=["python-wrap", "node-wrap", "python-proxy", "node-proxy"])
def surface(request):
    return request.param.split("-")


@pytest.fixture
def connect(connect_with, surface):
    return partial(connect_with, *surface)


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path) as site:
        yield site
