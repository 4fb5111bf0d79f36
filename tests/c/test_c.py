import os
import re
import subprocess
from pathlib import Path

import pytest

from support import markdown, native
from tasks.shell import ROOT

ABI = Path(__file__).with_name("abi.c")
EXAMPLE = ROOT / "ffi/examples/guard.c"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return native.install(tmp_path_factory.mktemp("prefix"))


@pytest.fixture(scope="module")
def abi(prefix):
    return native.compile_sanitized(ABI, prefix, prefix / "abi")


def output(*command, **options):
    return subprocess.check_output(command, text=True, **options)


@pytest.mark.parametrize("name", re.findall(r"^    TEST\((\w+)\)", ABI.read_text(), re.MULTILINE))
def test_abi(abi, name):
    subprocess.run([abi, name], check=True)


@pytest.mark.parametrize(
    "compiler",
    ["cc -xc -std=c99", "cc -xc -std=c2x", "c++ -xc++ -std=c++11", "c++ -xc++ -std=c++20"],
)
def test_the_header_compiles_and_links(prefix, tmp_path, compiler):
    source = """#include <callward.h>
        #include <callward.h>
        int main(void) { return callward_str(callward_version()).length == 0; }\n"""
    name, *flags = compiler.split()
    library = [f"-I{prefix}/include", f"-L{prefix}/lib", "-lcallward"]
    command = [native.need(name), *flags, *native.STRICT, "-", *library, "-o", tmp_path / "program"]
    subprocess.run(command, input=source, text=True, check=True)


@pytest.mark.parametrize("linking", ["shared", "static"])
def test_the_example_builds_with_pkg_config(prefix, tmp_path, linking):
    query = [native.need("pkg-config"), "--cflags", "--libs", "callward"]
    env = os.environ | {"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"}
    if linking == "static":
        flags = output(*query, "--static", env=env).replace(
            "-lcallward", f"{prefix}/lib/libcallward.a"
        )
    else:
        flags = output(*query, env=env) + f" -Wl,-rpath,{prefix}/lib"
    output("cc", "-std=c99", *native.STRICT, EXAMPLE, *flags.split(), "-o", tmp_path / "example")

    read, answer, refusal = output(tmp_path / "example").splitlines()
    assert read.startswith("to the server") and "resources/read" in read
    assert re.search(r'^to the client.*"Card: \[REDACTED:[\w-]+:\w{16}\]"', answer)
    assert refusal.startswith("to the client") and "the policy denies it" in refusal


@pytest.mark.parametrize("sample", markdown.samples("docs/c.md", "c"), ids=lambda _: "")
def test_the_guide(prefix, tmp_path, sample):
    (tmp_path / "sample.c").write_text(sample)
    printed = output(native.compile_sanitized(tmp_path / "sample.c", prefix, tmp_path / "sample"))
    promised = re.findall("// prints: (.*)", sample)
    assert promised and all(text in printed for text in promised), printed
