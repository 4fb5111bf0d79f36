import pytest

from .peers import ERAS


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=ERAS)
def era(request):
    return request.param


@pytest.fixture(autouse=True)
def own_state(tmp_path, monkeypatch):
    """No test reads or writes the developer's own config and state."""
    (tmp_path / "empty.json").write_text("{}")
    monkeypatch.setenv("CALLWARD_CONFIG", str(tmp_path / "empty.json"))
    monkeypatch.setenv("CALLWARD_HOME", str(tmp_path / "home"))
