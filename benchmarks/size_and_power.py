"""How often the independence tests reject, and their time as a ratio to a baseline in the same run.

python benchmarks/size_and_power.py [part ...]

The parts are unconditional, conditional, hard, joint, tails, fits and speed.
The conditional test is timed against KCI in speed.py.
"""

from functools import partial

from designs import CONDITIONAL, HARD, JOINT, UNCONDITIONAL
from running import main, replicate, show
from speed import seconds, textbook_time
from threadpoolctl import threadpool_limits

from kdrstat import independence_test, sdr


def pvalues(design, effect, formula, nulls, seed):
    table = design(seed, effect)
    return {n: independence_test(formula, table, null=n, rng=seed).pvalue for n in nulls}


def rejected(work, count):
    return (replicate(work, count) <= 0.05).mean()


def unconditional():
    rows, nulls = {}, ("permutation", "gamma", "spectral")
    for name, design in UNCONDITIONAL.items():
        size = rejected(partial(pvalues, design, 0, "y ~ .", nulls), 500)
        power = rejected(partial(pvalues, design, 1, "y ~ .", ["auto"]), 200)
        rows[name] = {**size.add_prefix("size, "), "power": power["auto"]}
    show(rows, "Design")


def _given_the_rest(design, effect):
    return partial(pvalues, design, effect, "y ~ x1 | .", ["auto"])


def _size_and_power(designs, n_null):
    rows = {
        name: {
            "size": rejected(_given_the_rest(design, 0), n_null)["auto"],
            "power": rejected(_given_the_rest(design, 1), 100)["auto"],
        }
        for name, design in designs.items()
    }
    show(rows, "Design")


def conditional():
    _size_and_power(CONDITIONAL, 500)


def hard():
    _size_and_power(HARD, 200)


def joint():
    _size_and_power(JOINT, 200)


def tails():
    rows = {}
    for name in ("one curve", "5% events"):
        found = replicate(_given_the_rest((CONDITIONAL | HARD)[name], 0), 5000)["auto"]
        rows[name] = {f"p <= {level}": (found <= level).mean() for level in (0.05, 0.01, 0.001)}
    show(rows, "Design", 4)


def _tests_of_a_fit(design, method, seed):
    fit = sdr("y ~ .", design(seed, 0), 1, method=method)
    return {"drop1": fit.drop1().loc["x1", "pvalue"], "sufficiency": fit.sufficiency_test().pvalue}


def fits():
    """x1 is a rare event that the response does not depend on, and one direction suffices."""
    rows = {
        f"{name}, {method}": rejected(partial(_tests_of_a_fit, HARD[name], method), 100)
        for name in ("5% events", "2% events, steep risk")
        for method in ("kdr", "sir")
    }
    show(rows, "Design")


@threadpool_limits.wrap(1)
def speed():
    table = UNCONDITIONAL["continuous, 1 of 13, mixed units"](0, 0, 500).iloc[:, :11]
    own = seconds(partial(independence_test, "y ~ .", table), 5)
    textbook = textbook_time(table, "y", 1)
    row = {"seconds": own, "textbook KDR": textbook, "times faster": f"{textbook / own:.0f}"}
    show({"n = 500, p = 10": row}, "Unconditional test", 2)


if __name__ == "__main__":
    main(unconditional, conditional, hard, joint, tails, fits, speed)
