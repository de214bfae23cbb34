# %% [markdown]
# # Quitting smoking and gaining weight
#
# Of 1,566 smokers who were followed for eleven years, a quarter quit. They were older than the
# rest, and had smoked less. `datasets.describe("nhefs")` has the columns and the credit.

# %%
from kdrstat import datasets, kdr

smokers = datasets.load("nhefs")
fit = kdr("wt82_71 ~ .", smokers, treatment="qsmk")
print(fit.summary())

# %% [markdown]
# Quitting adds about 3.5 kg on average, if these variables hold all the confounding. Everyone
# had a fair chance of either arm, so the average holds for the whole cohort.
#
# ## Does it vary?
#
# The test finds no variation. Asking for one direction regardless shows why that matters: a fitted
# direction always has a slope, and only the last panel, from held-out rows, can confirm it.

# %%
print(fit.heterogeneity_test())
kdr("wt82_71 ~ .", smokers, d=1, treatment="qsmk").plot()
