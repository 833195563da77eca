"""Runs a recipe straight from its page, so that a test checks the very code that users copy."""

import doctest
import re

from processes import ROOT


def run_recipe(heading):
    """Run the code at the top of the page and that under this heading. Return their variables."""
    top, *sections = (ROOT / "docs/recipes.md").read_text().split("\n## ")
    (section,) = [text for text in sections if text.startswith(f"{heading}\n")]
    variables = {}
    for block in re.findall(r"```pycon\n(.*?)```", top + section, re.DOTALL):
        for example in doctest.DocTestParser().get_examples(block):
            exec(example.source, variables)
    return variables
