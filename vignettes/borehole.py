# %% [markdown]
# # The borehole simulator
#
# The borehole function of Harper and Gupta (1983) is a standard test of sensitivity analysis. It
# gives the flow of water between two aquifers, in cubic metres a year, from eight inputs. We draw
# 300 runs, with each input uniform on its usual range.

# %%
import numpy as np
import pandas as pd

from kdrstat import kdr

ranges = {
    "rw": (0.05, 0.15),  # the borehole's radius
    "r": (100, 50_000),  # the radius of influence
    "Tu": (63_070, 115_600),  # the upper aquifer's transmissivity
    "Hu": (990, 1110),  # and its head
    "Tl": (63.1, 116),  # the same for the lower aquifer
    "Hl": (700, 820),
    "L": (1120, 1680),  # the borehole's length
    "Kw": (9855, 12_045),  # and its conductivity
}
rng = np.random.default_rng(0)


def draw(n):
    return pd.DataFrame({name: rng.uniform(*ends, n) for name, ends in ranges.items()})


def flow(x):
    resistance = x.eval("log(r / rw) * (1 + Tu / Tl) + 2 * L * Tu / (rw**2 * Kw)")
    return 2 * np.pi * x.eval("Tu * (Hu - Hl)") / resistance


runs = draw(300).assign(flow=flow)
fit = kdr("flow ~ .", runs)
print(fit.summary(compare=False))

# %% [markdown]
# One direction carries nearly all of the signal. There is no noise, so three more still improve the
# predictions, and even a tiny effect is significant. The p-values say little about what matters.
#
# ## Total Sobol indices
#
# The inputs are independent, so `importance()` estimates their total indices. This function is
# cheap, so we can check that: an index is half the mean squared change in the flow when one input
# is drawn again, over the flow's variance. The check takes 900,000 runs.

# %%
indices = fit.importance().set_index("term")[["estimate", "lower", "upper"]]
a, b = draw(100_000), draw(100_000)
changes = pd.DataFrame({name: flow(a.assign(**b[[name]])) - flow(a) for name in ranges})
print(indices.assign(truth=(changes**2).mean() / 2 / flow(a).var()).round(3))

# %% [markdown]
# ## The figure and the sentence

# %%
kdr("flow ~ .", runs, d=1).plot(held_out=True)
print(
    f"In {len(runs)} runs, one linear combination of the eight inputs carried "
    f"{fit.shares['Dir1']:.0%} of the variation in flow.\nThe borehole's radius dominated, with a "
    f"total Sobol index of {indices.estimate['rw']:.2f}; no other input had more than "
    f"{indices.estimate.drop('rw').max():.2f}."
)
