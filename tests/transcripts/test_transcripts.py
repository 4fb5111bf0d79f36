import sys
from functools import partial
from pathlib import Path

import pytest

from support import native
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


@pytest.mark.parametrize(
    ("case", "surface"), [run for case in script.all_cases() for run in on_each_surface(case)]
)
def test_transcript(case, surface, tmp_path, request):
    if surface == "proxy":
        start = partial(Proxy, tmp_path)
    else:
        start = partial(Embedded, COMMANDS.get(surface) or request.getfixturevalue("c_replayer"))
    Player(case, start, tmp_path / "state").play()
