import inspect
import re
from pathlib import Path

import dask.distributed
import matplotlib.pyplot as plt
import pytest

import kdrstat
from kdrstat import estimators

ROOT = Path(__file__).parents[2]
PAGES = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


NUMBER = re.compile(r"-?\d+(?:\.(\d+))?(?:e[+-]?\d+)?")


def run_examples(name):
    # Resampling is cut short, unless the page shows what it prints.
    source = re.sub(r"bootstrap\(\d+\)", "bootstrap(4)", "\n".join(PAGES[name]))
    if name != "README.md":
        source = source.replace("fit.summary()", "fit.summary(bootstrap=4)")
    exec(source, {"__name__": "__main__"})
    plt.close("all")


@pytest.mark.parametrize("name", [name for name in PAGES if PAGES[name] and name != "README.md"])
def test_examples_run(name, monkeypatch):
    clients, client = [], dask.distributed.Client

    def small_local_client():
        options = {"processes": False, "threads_per_worker": 2, "dashboard_address": None}
        with dask.config.set(scheduler_address=None):
            clients.append(client(n_workers=1, protocol="tcp://", host="127.0.0.1", **options))
        return clients[-1]

    monkeypatch.setattr(dask.distributed, "Client", small_local_client)
    run_examples(name)
    assert len(clients) == sum("import Client" in example for example in PAGES[name])


def test_the_readme_runs_and_shows_what_it_prints(capsys):
    """To renew the README's text block, paste in what `make demo` prints."""
    run_examples("README.md")
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    shown, real = re.search(r"```text\n(.*?)```", readme, re.DOTALL)[1], capsys.readouterr().out
    assert NUMBER.sub("#", shown).split() == NUMBER.sub("#", real).split()
    for written, computed in zip(NUMBER.finditer(shown), NUMBER.finditer(real), strict=True):
        # Another BLAS may move the last digit, or a few resamples.
        last_digit = 10.0 ** -len(written[1]) if written[1] and "e" not in written[0] else 0
        assert float(written[0]) == pytest.approx(float(computed[0]), 0.02, 1.5 * last_digit)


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
