"""Run each vignette, and write it beside its source as Markdown with its output and pictures.

python vignettes/build.py [name ...]

It also renews the manual. A text block gets the output of the example above it, and a page that
shows `figures/PAGE.png` gets that picture from its first example.
"""

import io
import re
import sys
from contextlib import redirect_stdout
from pathlib import Path

import jupytext
import matplotlib.pyplot as plt
import pandas as pd

HERE = Path(__file__).parent
EXAMPLE = re.compile(r"```python\n(.*?)```(\n\n```text\n.*?```)?", re.DOTALL)


def render(source):
    blocks, namespace, pictures = [], {"__name__": "__main__"}, 0
    for cell in jupytext.read(source).cells:
        if cell.cell_type != "code":
            blocks.append(cell.source)
            continue
        with redirect_stdout(io.StringIO()) as printed:
            exec(compile(cell.source, source.name, "exec"), namespace)
        blocks.append(f"```python\n{cell.source}\n```")
        if printed.getvalue():
            blocks.append(f"```text\n{printed.getvalue().rstrip()}\n```")
        for number in plt.get_fignums():
            pictures += 1
            path = f"figures/{source.stem}_{pictures}.png"
            plt.figure(number).savefig(HERE / path, dpi=110, bbox_inches="tight")
            blocks.append(f"![Figure {pictures}]({path})")
        plt.close("all")
    source.with_suffix(".md").write_text("\n\n".join(blocks) + "\n", encoding="utf-8")


def renew(page):
    text, path = page.read_text(encoding="utf-8"), f"figures/{page.stem}.png"
    first, namespace = EXAMPLE.search(text), {"__name__": "example"}

    def run(example):
        with redirect_stdout(io.StringIO()) as printed:
            exec(example[1], namespace)
        if example.start() == first.start() and f"]({path})" in text:
            plt.savefig(page.parent / path, dpi=100, bbox_inches="tight")
        plt.close("all")
        output = f"\n\n```text\n{printed.getvalue().rstrip()}\n```" if example[2] else ""
        return f"```python\n{example[1]}```{output}"

    if first and first[2]:
        page.write_text(EXAMPLE.sub(run, text), encoding="utf-8")


if __name__ == "__main__":
    plt.switch_backend("agg")
    pd.set_option("display.width", 100, "display.max_columns", 20)
    (HERE / "figures").mkdir(exist_ok=True)
    for source in sorted(HERE.glob("*.py")):
        if source.stem != "build" and source.stem in (sys.argv[1:] or [source.stem]):
            print(source.name, flush=True)
            render(source)
    for page in [HERE.parent / "README.md", *sorted(HERE.parent.glob("docs/*.md"))]:
        if page.stem in (sys.argv[1:] or [page.stem]):
            renew(page)
