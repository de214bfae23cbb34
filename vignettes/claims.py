# %% [markdown]
# # Insurance claims
#
# A car insurer's claims in one quarter, in 64 cells with very different numbers of policy holders.
# `datasets.describe("insurance")` has the columns and the credit. The offset makes it a model of
# claims per holder.

# %%
from kdrstat import datasets, kdr

cells = datasets.load("insurance")
fit = kdr("Claims ~ District + Group + Age + offset(log(Holders))", cells, d=1, family="poisson")
print("Plausible d:", fit.select_dimension().plausible)
print(fit.effects()[["term", "contrast", "ratio", "ratio_lower", "ratio_upper"]].round(2))
fit.plot()

# %% [markdown]
# The rate rises with the engine's size and falls with age. So few cells cannot tell one direction
# from two, and the simpler fit is shown. The cells that stray from the curve have few holders.
#
# The claims to expect from 1,000 holders in each of three cells, with 90% prediction intervals:

# %%
new = cells.iloc[[0, 3, 12]].assign(Holders=1000)
print(new[["Group", "Age"]].join([fit.predict(new).round(), fit.predict_interval(new)]))
