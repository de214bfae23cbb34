"""How often the independence tests reject at the 5% level.

python benchmarks/size_and_power.py [unconditional] [conditional]
"""

from functools import partial

from designs import CONDITIONAL, UNCONDITIONAL
from running import main, replicate, show

from kdrstat import independence_test


def rejections(design, effect, formula, nulls, seed):
    table = design(seed, effect)
    return {n: independence_test(formula, table, null=n, rng=seed).pvalue <= 0.05 for n in nulls}


def unconditional():
    rows, nulls = {}, ("permutation", "gamma", "spectral")
    for name, design in UNCONDITIONAL.items():
        size = replicate(partial(rejections, design, 0, "y ~ .", nulls), 1000).mean()
        power = replicate(partial(rejections, design, 1, "y ~ .", ["auto"]), 200).mean()
        rows[name] = {**size.add_prefix("size, "), "power": power["auto"]}
    show(rows, "Design")


def conditional():
    rows = {}
    for name, design in CONDITIONAL.items():
        rows[name] = {
            column: replicate(partial(rejections, design, effect, "y ~ x1 | .", ["auto"]), count)[
                "auto"
            ].mean()
            for column, effect, count in (("size", 0, 500), ("power", 1, 100))
        }
    show(rows, "Design")


if __name__ == "__main__":
    main(unconditional, conditional)
