"""The test suites, all on one debug build."""

from . import prepare
from .shell import ROOT, TESTS, Options, run


def pytest(options: Options, folder: str, *more: str) -> None:
    only = ["-k", options.only] if options.only else []
    program = prepare.python_tools() / "pytest"
    run(program, "--config-file", TESTS / "pytest.ini", *only, *more, TESTS / folder)


def rust(options: Options) -> None:
    """the tests of every crate"""
    only = [options.only] if options.only else []
    run("cargo", "test", "--locked", "--workspace", "--no-fail-fast", *only, "--", "--quiet")


def c(options: Options) -> None:
    """the installed C library, its example and its guide, under sanitizers"""
    prepare.workspace()
    pytest(options, "c")


def transcripts(options: Options) -> None:
    """the same transcripts through Rust, C, Python, Node and the proxy"""
    prepare.bindings()
    pytest(options, "transcripts")


def e2e(options: Options) -> None:
    """published servers and the official clients, through each wrap and the proxy"""
    prepare.node_modules(TESTS / "e2e")
    prepare.bindings()
    pytest(options, "e2e")


def packages(options: Options) -> None:
    """the wheel and the npm tarball, installed outside the checkout"""
    prepare.node_modules(TESTS / "e2e")
    prepare.node_modules(ROOT)
    prepare.workspace()
    pytest(options, "packages/test_built.py")
