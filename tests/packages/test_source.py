"""The ways to install that compile. Each takes minutes, so `tests/release.py check` runs them."""

import os

import pytest

from e2e.peers import Installed
from packages.installing import build_python, with_npm, with_pip, works
from tasks.shell import EXE, ROOT, TARGET, run

pytestmark = pytest.mark.timeout(3600)

# The last commit, and not the working tree.
REPOSITORY = ROOT.as_uri()
# Each still compiles Callward from the source that it was given; only dependencies are reused.
PROFILE = os.environ.get("CALLWARD_PROFILE", "dev")
SHARED = {"CARGO_TARGET_DIR": TARGET / "release-check", "CALLWARD_PROFILE": PROFILE}
CRATES = [f"--package=callward{part}" for part in ("-wire", "-scan", "", "-gateway", "-cli")]


def test_the_sdist(tmp_path):
    with_pip(build_python("sdist", tmp_path, {}), tmp_path, SHARED)


def test_pip_from_git(tmp_path):
    with_pip(f"git+{REPOSITORY}#subdirectory=bindings/python", tmp_path, SHARED)


def test_npm_from_git(tmp_path):
    with_npm(f"git+{REPOSITORY}", tmp_path, SHARED, "--allow-git=root")


def test_cargo_from_git(tmp_path):
    # Cargo takes its own checkouts to be unchanged, and would install an earlier test's build.
    run("cargo", "clean", f"--profile={PROFILE}", *CRATES, env=SHARED)
    run(
        "cargo",
        "install",
        "--locked",
        f"--profile={PROFILE}",
        "--git",
        REPOSITORY,
        "--root",
        tmp_path,
        "callward-cli",
        env=SHARED,
    )
    works(Installed(tmp_path / f"bin/callward{EXE}"), tmp_path)


def test_the_crates_build_from_their_archives():
    run("cargo", "package", "--locked", *CRATES, env=SHARED)
