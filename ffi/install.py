#!/usr/bin/env python3
"""Builds the C library, and installs it with its header and its pkg-config file."""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent

PKG_CONFIG = """\
prefix=${{pcfiledir}}/../..
libdir=${{prefix}}/lib
includedir=${{prefix}}/include

Name: callward
Description: The security layer for Model Context Protocol traffic
Version: {version}
Cflags: -I${{includedir}}
Libs: -L${{libdir}} -lcallward
Libs.private: {system_libraries}
"""


def build() -> Path:
    cargo = ["cargo", "build", "--release", "--locked", "--package", "callward-ffi"]
    subprocess.run(cargo, cwd=HERE, check=True)
    metadata = ["cargo", "metadata", "--no-deps", "--format-version", "1"]
    return Path(
        json.loads(subprocess.check_output(metadata, cwd=HERE))["target_directory"], "release"
    )


def system_libraries() -> str:
    """What the library needs from the system when it is linked statically."""
    with tempfile.TemporaryDirectory() as folder:
        rustc = ["rustc", "--crate-type=staticlib", "--print=native-static-libs", "-"]
        notes = subprocess.run(
            rustc, cwd=folder, input="", capture_output=True, text=True, check=True
        )
    for_rust = notes.stderr.partition("native-static-libs: ")[2].partition("\n")[0]
    for_certificates = {
        "darwin": " -framework Security -framework CoreFoundation",
        "win32": " crypt32.lib ncrypt.lib advapi32.lib",
    }
    return for_rust + for_certificates.get(sys.platform, "")


def library_names(abi: str) -> tuple[dict[str, str], dict[str, str]]:
    """Where each of cargo's files goes, and the links to make. `build.rs` sets the same names."""
    if sys.platform == "win32":
        # An import library names its DLL, which therefore cannot be renamed.
        return {
            "callward_ffi.dll": "bin/callward_ffi.dll",
            "callward_ffi.dll.lib": "lib/callward.lib",
            "callward_ffi.lib": "lib/callward_static.lib",
        }, {}
    suffix = "dylib" if sys.platform == "darwin" else "so"
    shared = f"libcallward.{abi}.dylib" if suffix == "dylib" else f"libcallward.so.{abi}"
    files = {"libcallward_ffi.a": "lib/libcallward.a", f"libcallward_ffi.{suffix}": f"lib/{shared}"}
    return files, {f"lib/libcallward.{suffix}": shared}


def install(built: Path, prefix: Path) -> None:
    def vacate(name: str) -> Path:
        # Writing over a library in place would crash the programs that have it loaded.
        (prefix / name).parent.mkdir(parents=True, exist_ok=True)
        (prefix / name).unlink(missing_ok=True)
        return prefix / name

    header = HERE / "include/callward.h"
    version = re.findall(r'#define CALLWARD_VERSION "(.*)"', header.read_text())[0]
    files, links = library_names(abi=".".join(version.split(".")[:2]))
    for source, name in files.items():
        shutil.copy(built / source, vacate(name))
    for name, target in links.items():
        vacate(name).symlink_to(target)
    shutil.copy(header, vacate("include/callward.h"))
    description = PKG_CONFIG.format(version=version, system_libraries=system_libraries())
    vacate("lib/pkgconfig/callward.pc").write_text(description)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--prefix", type=Path, default=Path("/usr/local"), help="default: %(default)s"
    )
    parser.add_argument(
        "--built", type=Path, help="take the libraries from here, and build nothing"
    )
    arguments = parser.parse_args()
    try:
        install(arguments.built or build(), arguments.prefix.expanduser())
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"install.py: {error}")
    print(f"Installed Callward in {arguments.prefix}")


if __name__ == "__main__":
    main()
