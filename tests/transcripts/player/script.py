"""Turns a transcript file into cases, each a flat list of lines."""

from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).parents[1]
PRELUDE = FOLDER / "prelude.txt"


@dataclass
class Line:
    place: str
    verb: str
    text: str


@dataclass
class Case:
    name: str
    lines: list[Line]


def sections(path):
    """The lines under each `==` or `define` heading. Those before the first have no heading."""
    found = [(None, [])]
    for number, raw in enumerate(path.read_text("utf-8").split("\n"), 1):
        verb, _, text = raw.partition(" ")
        line = Line(f"{path.name}:{number}", verb, text)
        if not raw.strip() or raw.lstrip().startswith("#"):
            continue
        if not verb:
            found[-1][1][-1].text += text.lstrip()
        elif verb in ("==", "define"):
            found.append((line, []))
        else:
            found[-1][1].append(line)
    return found


def cases(path):
    parts = sections(PRELUDE) + sections(path)
    common = [line for heading, lines in parts if heading is None for line in lines]
    headed = [(heading, lines) for heading, lines in parts if heading]
    defined = {heading.text: lines for heading, lines in headed if heading.verb == "define"}

    def flatten(lines):
        for line in lines:
            yield from flatten(defined[line.text]) if line.verb == "do" else [line]

    for heading, lines in headed:
        if heading.verb == "==":
            yield Case(f"{path.stem}: {heading.text}", list(flatten(common + lines)))


def all_cases():
    return [case for path in sorted(FOLDER.glob("*.txt")) for case in cases(path)]
