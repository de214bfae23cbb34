# %% [markdown]
# # The published simulations
#
# Fukumizu, Bach and Jordan (2009) compared KDR with SIR, SAVE and pHd on models whose true subspace
# is known. We repeat two of their tables, and add MAVE and contour regression. An error is the
# Frobenius distance between the true and the estimated projector. The tables do not give their
# numbers of slices, so SAVE is shown with 6 and with 3.
#
# ## Model A: a curved mean in two directions
#
# With four standard normal predictors and 100 rows,
# y = x1 / (0.5 + (x2 + 1.5)^2) + (1 + x2)^2 + tau e.

# %%
import os

import pandas as pd

from kdrstat import compare, simulate

REPLICATIONS = int(os.environ.get("KDRSTAT_REPLICATIONS", 100))


def mean_errors(model, sir_slices):
    methods = {
        "KDR": {"method": "kdr"},
        "SIR": {"method": "sir", "n_slices": sir_slices},
        "SAVE": {"method": "save", "n_slices": 6},
        "SAVE, 3 slices": {"method": "save", "n_slices": 3},
        "pHd": {"method": "phd"},
        "MAVE": {"method": "mave"},
        "csMAVE": {"method": "csmave"},
        "Contour": {"method": "contour"},
    }
    fits = simulate.study(model, methods, REPLICATIONS, n_jobs=-1)
    return fits.pivot_table("error", "method", "model", sort=False)


def beside(ours, published):
    published = pd.DataFrame.from_dict(published, orient="index", columns=ours.columns)
    table = pd.concat({"here": ours, "published": published}, axis=1)
    return table.to_string(float_format="{:.2f}".format, na_rep="")


published_a = {
    "KDR": [0.11, 0.17, 0.34],
    "SIR": [0.55, 0.60, 0.69],
    "SAVE": [0.77, 0.82, 0.94],
    "pHd": [1.04, 1.03, 1.06],
}
print(REPLICATIONS, "replications")
print(beside(mean_errors("A", sir_slices=6), published_a))

# %% [markdown]
# SIR, SAVE and pHd agree with the published columns within simulation error, which is about 0.05
# for each difference. The self-tuned KDR beats the published one at every noise level. Much of
# that is due to its prior, which finds that x3 and x4 do nothing; where every predictor matters,
# the gain is smaller. Only the mean depends on x here, so MAVE is at its best and comes next.
#
# ## Model B: only the spread depends on x
#
# With ten standard normal predictors and 500 rows, y = (x1 - a)^2 e / 2. For one direction the
# distance cannot exceed the square root of 2, yet the published table has entries up to 1.83. Its
# SIR, SAVE and pHd columns are reproduced once our errors are multiplied by that root, so we infer
# that it is on that scale, and use it here.

# %%
published_b = {
    "KDR": [0.17, 0.17, 0.18],
    "SIR": [1.83, 0.58, 0.30],
    "SAVE": [0.30, 0.35, 0.57],
    "pHd": [1.48, 1.52, 1.58],
}
print(beside(mean_errors("B", sir_slices=10) * 2**0.5, published_b))

# %% [markdown]
# SAVE's published row lies near ours with 6 slices at a = 0 and 1, and with 3 at a = 0.5. MAVE fits
# only the mean, and now misses the direction. csMAVE copes, and KDR's error is a fraction of the
# published one. At a = 0 the pattern is symmetric, so SIR fails too. One sample shows what
# is at stake:

# %%
compare(
    "y ~ .", simulate.model_b(a=0).data, 1, methods=["kdr", "sir", "mave"], n_resamples=0
).plot()

# %% [markdown]
# Only KDR's direction shows the bow tie. No rival comes near KDR on both models.
