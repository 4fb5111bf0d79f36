"""The `$` names of a transcript: filling them in, and matching text that holds them."""

import base64
import re

from support import fakes

NAME = re.compile(r"\$([a-z_]\w*)")
INNERMOST_CALL = re.compile(r"\$\((\w+) ((?:(?!\$\()[^)])*)\)")
LONG = 10_000


def to_bytes(text):
    return text.encode("utf-8", "surrogateescape")


def to_text(data):
    return data.decode("utf-8", "surrogateescape")


class Names:
    def __init__(self, random):
        self.values = {}
        # These stay as `<name>` until they are sent, so that patterns and failures stay short.
        self.long = {}
        self.functions = {
            "random": lambda alphabet, length: fakes.characters(random, alphabet, int(length)),
            "repeat": lambda count, text: text * int(count),
            "base64": lambda text: base64.b64encode(to_bytes(text)).decode(),
            "escaped": lambda text: "".join(f"\\u{ord(character):04x}" for character in text),
            "bytes": lambda digits: to_text(bytes.fromhex(digits)),
        }

    def let(self, name, text):
        if "$1" not in text:
            text = self.fill(text)
        if len(text) > LONG:
            self.long[f"<{name}>"], text = text, f"<{name}>"
        self.values[name] = text

    def fill(self, text):
        """Replaces every call, and every name that has a value."""
        while True:
            text = NAME.sub(lambda name: self.values.get(name[1], name[0]), text)
            text, calls = INNERMOST_CALL.subn(lambda call: self.call(call[1], call[2]), text)
            if not calls or len(text) > LONG:
                return text

    def call(self, name, arguments):
        """Arguments are words, and the last takes the rest."""
        if function := self.functions.get(name):
            return function(*arguments.split(" ", function.__code__.co_argcount - 1))
        template = self.values[name]
        words = arguments.split(" ", int(max(re.findall(r"\$(\d)", template))) - 1)
        return re.sub(r"\$(\d)", lambda number: words[int(number[1]) - 1], template)

    def message(self, text):
        text = self.fill(text)
        assert not NAME.search(text), f"a name has no value in {text}"
        for short, value in self.long.items():
            text = text.replace(short, value)
        return to_bytes(text)

    def shorten(self, data):
        text = to_text(data)
        for short, value in self.long.items():
            text = text.replace(value, short)
        return text

    def match(self, pattern, data):
        """`...` is any text, and a name without a value takes the word in its place."""
        seen = set()

        def translate(piece):
            name = NAME.fullmatch(piece)
            if not name:
                return ".*?" if piece == "..." else re.escape(piece)
            if name[1] in seen:
                return f"(?P={name[1]})"
            seen.update({name[1]} - {"_"})
            return r"[\w.-]+" if name[1] == "_" else rf"(?P<{name[1]}>[\w.-]+)"

        pieces = re.split(r"(\.\.\.|\$[a-z_]\w*)", self.fill(pattern))
        found = re.fullmatch("".join(map(translate, pieces)), self.shorten(data))
        self.values.update(found.groupdict() if found else {})
        return bool(found)
