"""The `callward` command. `cross.py` names one built for another system, and its emulator."""

import os
import shlex
from pathlib import Path

from tasks.shell import CALLWARD

PROGRAM = Path(os.environ.get("CALLWARD_TEST_COMMAND", CALLWARD))
COMMAND = [*shlex.split(os.environ.get("CALLWARD_TEST_EMULATOR", "")), PROGRAM]
# Where an absolute path starts.
ROOT = "C:/" if PROGRAM.suffix == ".exe" else "/"
PASSED_ON = ["PATH", "SYSTEMROOT", "WINEPREFIX", "WINEDEBUG"]
ENVIRONMENT = {name: os.environ[name] for name in PASSED_ON if name in os.environ}
