"""Finds the code samples in a page."""

import re

from tasks.shell import ROOT


def samples(page, *languages):
    text = (ROOT / page).read_text("utf-8")
    blocks = re.findall(r"^```(\w*)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    return [code for language, code in blocks if language in languages]
