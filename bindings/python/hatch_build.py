"""Puts the extension module and the `callward` command into one wheel, from one Cargo build.

CALLWARD_BUILT names a folder in which Cargo has built both already. CALLWARD_WHEEL_PLATFORM gives
the wheel's platform tag when they were built for another system, or an older one. CALLWARD_PROFILE
names a Cargo profile to build with in place of `release`.
"""

import json
import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

HERE = Path(__file__).resolve().parent
LEGAL = "LICENSE", "NOTICE"
IN_SDIST = "workspace"
WORKSPACE = HERE / IN_SDIST if (HERE / IN_SDIST).is_dir() else HERE.parents[1]


class Version(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        manifest = (WORKSPACE / "Cargo.toml").read_text("utf-8")
        metadata["version"] = re.findall(r'^version = "(.+)"', manifest, re.MULTILINE)[0]


class Native(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if self.target_name == "sdist":
            for path in sources():
                inside = path.relative_to(WORKSPACE).as_posix()
                build_data["force_include"][str(path)] = f"{IN_SDIST}/{inside}"
            return
        platform = os.environ.get("CALLWARD_WHEEL_PLATFORM") or this_platform()
        library, module, command = file_names(platform)
        built = Path(os.environ.get("CALLWARD_BUILT") or build()).resolve()
        if version == "editable":
            # A process that has the old module loaded must not see it change.
            (HERE / "callward" / module).unlink(missing_ok=True)
            shutil.copy(built / library, HERE / "callward" / module)
        else:
            build_data["force_include"][str(built / library)] = f"callward/{module}"
        build_data["shared_scripts"][str(built / command)] = command
        build_data["extra_metadata"].update({str(WORKSPACE / name): name for name in LEGAL})
        build_data.update(pure_python=False, tag=f"cp310-abi3-{platform}")


def this_platform() -> str:
    # A universal Python still loads what Cargo builds, which is for one processor.
    name = sysconfig.get_platform()
    if name.startswith("macosx"):
        name = f"macosx_11_0_{os.uname().machine}"
    return re.sub(r"[-.]", "_", name)


def file_names(platform: str) -> tuple[str, str, str]:
    """The library as Cargo names it and as Python does, and the command."""
    if platform.startswith("win"):
        return "callward_python.dll", "_native.pyd", "callward.exe"
    suffix = "dylib" if platform.startswith("macosx") else "so"
    return f"libcallward_python.{suffix}", "_native.abi3.so", "callward"


def cargo(*arguments: str) -> str:
    if shutil.which("cargo") is None:
        raise RuntimeError("building Callward from source needs Rust: https://rustup.rs")
    return subprocess.check_output(["cargo", *arguments], cwd=WORKSPACE, encoding="utf-8")


def layout() -> Any:
    return json.loads(cargo("metadata", "--no-deps", "--format-version=1"))


def build() -> Path:
    profile = os.environ.get("CALLWARD_PROFILE") or "release"
    cargo("build", "--profile", profile, "--locked", "-p", "callward-python", "-p", "callward-cli")
    return Path(layout()["target_directory"], "debug" if profile == "dev" else profile)


def sources() -> list[Path]:
    """Cargo loads every member of a workspace, even to build two, so the sdist has them all."""
    names = "Cargo.toml", "Cargo.lock", ".cargo/config.toml", *LEGAL
    files = {WORKSPACE / name for name in names}
    for member in layout()["packages"]:
        folder = Path(member["manifest_path"]).parent
        listed = cargo("package", "--list", "--allow-dirty", "-p", member["name"]).splitlines()
        files.update(folder / name for name in listed if (folder / name).is_file())
    return sorted(files)
