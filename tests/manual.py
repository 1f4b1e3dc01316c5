"""The examples in the README and the docs, for the tests that run them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def examples(page, language=""):
    """The code of each fenced block of that language."""
    fenced = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
    return [code for kind, code in fenced if kind == language]


def example(page, language, containing):
    [code] = [code for code in examples(page, language) if containing in code]
    return code
