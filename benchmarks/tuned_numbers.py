"""Counts the numbers that someone chose, in the folders named on the command line.

That is every numeric literal but 0, 1 and 2, an axis, and guards against rounding or overflow.
"""

import ast
import sys
from pathlib import Path


def tuned(path):
    tree = ast.parse(path.read_text())
    keywords = (node for node in ast.walk(tree) if isinstance(node, ast.keyword))
    axes = [node.value for node in keywords if node.arg == "axis"]
    skipped = {inner for axis in axes for inner in ast.walk(axis)}
    return [
        node.value
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant)
        and type(node.value) in (int, float)
        and node not in skipped
        and node.value not in (1, 2)
        and 1e-6 < node.value < 1e9
    ]


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        print(folder, sum(len(tuned(path)) for path in Path(folder).rglob("*.py")))
