"""What the benchmark scripts share: replications on every core, and Markdown tables."""

import sys
import warnings

import pandas as pd
from joblib import Parallel, delayed

from kdrstat import KdrstatWarning


def _quietly(work, seed):
    # Heavy-tailed designs draw the wild values that kdrstat warns of.
    with warnings.catch_warnings(action="ignore", category=KdrstatWarning):
        return work(seed)


def replicate(work, count):
    """A row of `work(seed)` for each of the seeds 0, 1, ..."""
    return pd.DataFrame(Parallel(-1)(delayed(_quietly)(work, seed) for seed in range(count)))


def show(rows, corner, digits=3):
    table = pd.DataFrame.from_dict(rows, orient="index")
    cells = table.map(lambda v: v if isinstance(v, str) else f"{v:.{digits}f}", na_action="ignore")
    lines = [[corner, *table.columns], ["---"] * (table.shape[1] + 1)]
    lines += [[str(name), *row.fillna("")] for name, row in cells.astype(object).iterrows()]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines), end="\n\n", flush=True)


def main(*parts):
    """Run the parts that the command line names, or all."""
    by_name = {part.__name__: part for part in parts}
    for name in sys.argv[1:] or by_name:
        by_name[name]()
