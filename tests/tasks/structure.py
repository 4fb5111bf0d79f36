"""Checks of how the Rust source is cut, which no compiler makes."""

import graphlib
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from .shell import ROOT, Failure, Options, run

CRATES = ["core", "core/wire", "core/scan", "cli", "cli/gateway", "ffi"]
MOST_FILES_WITH_METHODS = 2
MOST_CRATES_WITHOUT_FEATURES = 85


def structure(_: Options) -> None:
    """no import cycle in a folder, no type spread over files, few dependencies"""
    sources = [ROOT / crate / "src" for crate in CRATES]
    problems = [problem for source in sources for problem in (*cycles(source), *spread(source))]
    tree = ["cargo", "tree", "--locked", "-p", "callward", "--no-default-features"]
    lines = run(*tree, "--edges", "normal,build", "--prefix", "none", capture=True).splitlines()
    if (count := len({tuple(line.split()[:2]) for line in lines})) > MOST_CRATES_WITHOUT_FEATURES:
        problems.append(f"the library needs {count} crates without any feature")
    if problems:
        raise Failure("\n  ".join(["", *problems]))


def code_of(file: Path) -> str:
    """Without comments, and without the tests at its end."""
    return re.sub(r"//.*", "", file.read_text("utf-8").split("#[cfg(test)]\nmod ")[0])


def cycles(source: Path) -> Iterator[str]:
    """Among the files and folders that stand side by side. What `mod.rs` only hands on counts as
    coming from the file that defines it."""
    for folder in [source, *(path for path in source.rglob("*") if path.is_dir())]:
        parts = {path.stem: path for path in folder.iterdir() if path.suffix == ".rs"}
        parts |= {path.name: path for path in folder.iterdir() if (path / "mod.rs").exists()}
        index = next((name for name in ("mod", "lib", "main") if name in parts), None)
        if index is None:
            continue
        homes = {name: name for name in parts}
        for home, names in re.findall(r"\buse (\w+)::([^;]+);", code_of(parts[index])):
            homes |= dict.fromkeys(re.findall(r"\w+", names), home if home in parts else "")
        homes |= {name: name for name in parts}
        prefix = "::".join(["crate", *folder.relative_to(source).parts])
        uses: dict[str, set[str]] = {}
        for name, path in parts.items():
            files = sorted(path.rglob("*.rs")) if path.is_dir() else [path]
            if name == index:
                used = set(
                    re.findall(
                        r"(?<![:\w])(\w+)::", re.sub(r"pub\S* use [^;]+;", "", code_of(path))
                    )
                )
                uses[name] = used & parts.keys() - {name}
                continue
            named = (item for file in files for item in named_in(file, folder, prefix))
            uses[name] = {homes.get(item, index) for item in named} - {name, ""}
        try:
            graphlib.TopologicalSorter(uses).prepare()
        except graphlib.CycleError as cycle:
            yield f"{folder.relative_to(ROOT)} has the cycle {' <- '.join(cycle.args[1])}"


def named_in(file: Path, folder: Path, prefix: str) -> Iterator[str]:
    """The first name of each path that leads from `file` into `folder`."""
    depth = len(file.relative_to(folder).parts) - (file.name == "mod.rs")
    start = rf"(?<![:\w])(?:{prefix}|{'::'.join(['super'] * depth)})::"
    for found in re.findall(start + r"(\w+|\{[^;]+\};)", code_of(file)):
        flat = found.strip("{};")
        while (flatter := re.sub(r"\{[^{}]*\}?", "", flat)) != flat:
            flat = flatter
        names = (item.split("::")[0].split(" as ")[0].strip() for item in flat.split(","))
        yield from (name for name in names if name not in ("", "self", "super"))


def spread(source: Path) -> Iterator[str]:
    files: dict[str, set[Path]] = defaultdict(set)
    definitions: dict[str, int] = defaultdict(int)
    for file in source.rglob("*.rs"):
        code = code_of(file)
        for name in re.findall(
            r"^impl(?:<[^{]*?>)? (\w+)(?:<[^{ ]*(?:, [^{ ]*)*>)? \{", code, re.MULTILINE
        ):
            files[name].add(file)
        for name in re.findall(r"^(?:pub\S* )?(?:struct|enum) (\w+)", code, re.MULTILINE):
            definitions[name] += 1
    for name, places in files.items():
        # Several types may share a name.
        if len(places) - definitions[name] >= MOST_FILES_WITH_METHODS:
            yield f"{name} has methods in {', '.join(sorted(file.name for file in places))}"
