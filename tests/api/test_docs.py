import inspect
import re
from pathlib import Path

import dask.distributed
import matplotlib.pyplot as plt
import pandas as pd
import pytest

import kdrstat
from kdrstat import estimators

ROOT = Path(__file__).parents[2]
EXAMPLE = re.compile(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.DOTALL)
PAGES = {
    page.name: EXAMPLE.findall(page.read_text(encoding="utf-8"))
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
NUMBER = re.compile(r"-?\d+(?:\.(\d+))?(?:e[+-]?\d+)?")


def assert_same_output(shown, real):
    assert NUMBER.sub("#", shown).split() == NUMBER.sub("#", real).split()
    for written, computed in zip(NUMBER.finditer(shown), NUMBER.finditer(real), strict=True):
        # Another BLAS may move the last digit, or a few resamples.
        last_digit = 10.0 ** -len(written[1]) if written[1] and "e" not in written[0] else 0
        assert float(written[0]) == pytest.approx(float(computed[0]), 0.02, 1.5 * last_digit)


@pytest.mark.parametrize("name", [name for name in PAGES if PAGES[name]])
def test_examples_run_and_show_what_they_print(name, monkeypatch, capsys):
    """`make vignettes` renews the text blocks."""
    clients, client, namespace = [], dask.distributed.Client, {"__name__": "__main__"}

    def small_local_client():
        options = {"processes": False, "threads_per_worker": 2, "dashboard_address": None}
        with dask.config.set(scheduler_address=None):
            clients.append(client(n_workers=1, protocol="tcp://", host="127.0.0.1", **options))
        return clients[-1]

    monkeypatch.setattr(dask.distributed, "Client", small_local_client)
    for source, shown in PAGES[name]:
        # Resampling is cut short, unless the page shows what it prints.
        run = source if shown else re.sub(r"bootstrap\(\d+\)", "bootstrap(4)", source)
        with pd.option_context("display.width", 100, "display.max_columns", 20):
            exec(run, namespace)
        plt.close("all")
        real = capsys.readouterr().out
        if shown:
            assert_same_output(shown, real)
    assert len(clients) == sum("import Client" in source for source, _ in PAGES[name])


def public_names():
    for module in kdrstat, kdrstat.datasets, kdrstat.operators, kdrstat.simulate, estimators:
        for name in module.__all__:
            if inspect.isclass(found := getattr(module, name)):
                methods = inspect.getmembers(found, inspect.isfunction)
                own = (f for key, f in methods if key[0] != "_" and "kdrstat" in f.__module__)
                yield from (found, *own)
            elif not inspect.ismodule(found):
                yield found


def test_every_public_name_documents_its_parameters_and_has_an_example():
    lacking = []
    for each in dict.fromkeys(public_names()):
        text = inspect.getdoc(each) or ""
        listed = " ".join(re.findall(r"^[\w*][\w*, ]*(?= :|$)", text, re.MULTILINE))
        names = inspect.signature(each).parameters if inspect.isfunction(each) else ()
        absent = set(names) - {"self", *re.findall(r"\w+", listed)}
        if absent or "Examples\n--------\n>>> " not in text:
            lacking.append((each.__qualname__, absent))
    assert not lacking
