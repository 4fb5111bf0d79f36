import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from support import native
from support.redis_server import Redis
from tasks.shell import BUILT, EXE
from transcripts.player import script
from transcripts.player.embedded import Embedded
from transcripts.player.play import Player
from transcripts.player.proxy import Proxy

REPLAYERS = Path(__file__).with_name("replayers")
EMBEDDED = ["rust", "c", "python", "node"]
COMMANDS = {
    "rust": [BUILT / f"examples/replay{EXE}"],
    "python": [sys.executable, REPLAYERS / "replay.py"],
    "node": ["node", REPLAYERS / "replay.mjs"],
}


@pytest.fixture(scope="session")
def c_replayer(tmp_path_factory):
    prefix = native.install(tmp_path_factory.mktemp("prefix"))
    return [native.compile_sanitized(REPLAYERS / "replay.c", prefix, prefix / "replay")]


def on_each_surface(case):
    only = next((line.text for line in case.lines if line.verb == "only"), None)
    for surface in {None: [*EMBEDDED, "proxy"], "embedded": EMBEDDED}[only]:
        yield pytest.param(case, surface, id=f"{case.name} - on_{surface}")


RUNS = [list(on_each_surface(case)) for case in script.all_cases()]
STATEFUL = [
    runs for runs in RUNS if runs[0].id.startswith(("approvals", "built", "pins", "policy"))
]


@pytest.fixture
def start(surface, tmp_path, request):
    if surface == "proxy":
        return partial(Proxy, tmp_path)
    return partial(Embedded, COMMANDS.get(surface) or request.getfixturevalue("c_replayer"))


@pytest.mark.parametrize(("case", "surface"), [run for runs in RUNS for run in runs])
def test_transcript(case, start, tmp_path):
    Player(case, start, tmp_path / "state").play()


@pytest.mark.parametrize(
    ("case", "surface"), [runs[turn % len(runs)] for turn, runs in enumerate(STATEFUL)]
)
def test_with_redis(case, start, tmp_path):
    """The surfaces take turns. Redis's files lie in the folder that is searched for secrets."""
    state = tmp_path / "state"
    state.mkdir()
    with closing(Redis(state)) as redis:
        Player(case, start, state, redis.config(state / "own")).play()
