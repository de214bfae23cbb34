# %% [markdown]
# # Independence and conditional independence
#
# ## Dependence that correlation misses
#
# The spread of y grows with the size of x, and its mean does not move.

# %%
from collections import Counter
from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from kdrstat import datasets, independence_test, kdr, operators

rng = np.random.default_rng(0)
x = rng.uniform(-1, 1, 200)
bow_tie = pd.DataFrame({"x": x, "y": x * rng.normal(size=200)})
print(f"correlation: {bow_tie['x'].corr(bow_tie['y']):.2f}")
print(independence_test("y ~ x", bow_tie))

# %% [markdown]
# The correlation is small, but no permutation matches the observed HSIC. The cross-covariance
# operator shows where the dependence lies: its leading pair is the two smooth functions f(x) and
# g(y) that covary most.

# %%
f, g = operators.cross_covariance(bow_tie["x"], bow_tie["y"]).leading_pair()
_, axes = plt.subplots(1, 3, figsize=(9.5, 2.9), layout="constrained")
panels = [("x", "y", bow_tie["y"]), ("x", "f(x)", f), ("y", "g(y)", g)]
for ax, (column, name, values) in zip(axes, panels, strict=True):
    ax.scatter(bow_tie[column], values, s=8, color="#0072B2")
    ax.set(xlabel=column, ylabel=name)

# %% [markdown]
# Both functions measure the distance from 0: a large |x| goes with a large |y|.
#
# ## Dependence that a third variable explains
#
# Among the Australian athletes, haemoglobin and height go together. Men tend to have more of both.

# %%
ais = datasets.load("ais")
for formula in ["Hg ~ Ht", "Hg ~ Ht | Sex", "Hg ~ Hc | Sex + Ht + Wt"]:
    print(f"{formula:25} p = {independence_test(formula, ais).pvalue:.2g}")

# %% [markdown]
# Within each sex, no dependence on height is left. Haemoglobin and haematocrit, which both measure
# red cells, stay dependent given sex, height and weight.
#
# ## Strings
#
# A kernel is all that a test needs. We simulate DNA whose share of G and C rises with temperature,
# and a growth rate that depends on temperature alone. Two sequences are alike if they hold the same
# pairs of letters about equally often.


# %%
def sequence(temperature):
    gc = 1 / (1 + np.exp(-temperature))
    return "".join(rng.choice(list("GCAT"), 40, p=np.array([gc, gc, 1 - gc, 1 - gc]) / 2))


def similarity(a, b):
    gaps = Counter(pairwise(a))
    gaps.subtract(pairwise(b))
    return np.exp(-sum(gap**2 for gap in gaps.values()) / 300)


cultures = pd.DataFrame(rng.normal(size=(150, 3)), columns=["temperature", "acidity", "salt"])
cultures["dna"] = cultures["temperature"].map(sequence)
cultures["growth"] = np.tanh(cultures["temperature"]) + rng.normal(0, 0.3, 150)
for formula in ["growth ~ dna", "growth ~ dna | temperature"]:
    print(f"{formula:27} p = {independence_test(formula, cultures, kernel=similarity).pvalue:.2g}")

# %% [markdown]
# The sequences predict growth, but add nothing once the temperature is known, as we arranged. The
# same kernel lets KDR take the strings as its response, and find which conditions shape them.

# %%
fit = kdr("dna ~ temperature + acidity + salt", cultures, d=1, response_kernel=similarity)
print(fit.directions.join(fit.drop1()["pvalue"]).round(3))

# %% [markdown]
# It finds the temperature, and neither of the other two.
