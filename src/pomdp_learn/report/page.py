"""A study's report, as one HTML file that needs nothing else."""

import base64
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from pomdp_learn.report.words import cell_text

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 75rem; margin: 2rem auto; padding: 0 1rem }
img { max-width: 100% }
table { border-collapse: collapse }
th, td { padding: .25rem .75rem; border-bottom: 1px solid #ddd; text-align: left }
td.number { text-align: right; font-variant-numeric: tabular-nums }
pre { background: #f5f5f5; padding: 1rem; overflow-x: auto }
"""


def study_page(
    title: str,
    summary: Sequence[Mapping[str, Any]],
    picture: bytes,
    failures: Sequence[str],
    source: str,
) -> str:
    def cell(value: Any) -> str:
        kind = "" if isinstance(value, str) else ' class="number"'
        return f"<td{kind}>{escape(cell_text(value))}</td>"

    head = "".join(f"<th>{escape(name.replace('_', ' '))}</th>" for name in summary[0])
    body = "".join(f"<tr>{''.join(map(cell, row.values()))}</tr>\n" for row in summary)
    failed = "".join(f"<li>{escape(failure)}</li>" for failure in failures)
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>{escape(title)}</title>
<style>{_STYLE}</style>
<h1>{escape(title)}</h1>
{f"<h2>Failed runs</h2><ul>{failed}</ul>" if failures else ""}
<h2>Learning curves</h2>
<p>Means over seeds, with 90% bootstrap bands. A dashed black line is the planner's value.</p>
<img alt="Learning curves" src="data:image/png;base64,{base64.b64encode(picture).decode()}">
<h2>Final policies</h2>
<p>Means over seeds. Low and high bound the mean value at 90%, and worst is the worst seed's.</p>
<table><tr>{head}</tr>
{body}</table>
<h2>The study</h2>
<pre>{escape(source)}</pre>
</html>
"""
