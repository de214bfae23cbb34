import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parent.parent
PAGES = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


@pytest.mark.parametrize("name", [name for name, examples in PAGES.items() if examples])
def test_examples_run(name):
    exec("\n".join(PAGES[name]), {"__name__": "example"})
    plt.close("all")


def test_the_readme_shows_the_real_notes_of_the_summary(notes_fit):
    def without_figures(text):
        return re.sub(r"[\d.]+|\s+", "", text)

    readme = without_figures((ROOT / "README.md").read_text(encoding="utf-8"))
    assert all(without_figures(note) in readme for note in notes_fit.summary().notes)
