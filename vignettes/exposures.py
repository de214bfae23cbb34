# %% [markdown]
# # The joint effect of ten exposures
#
# **These data are simulated,** so the answer can be checked. Ten log concentrations of pollutants
# come from three sources, and are measured in 400 mothers. Older mothers and smokers have more of
# them all. The response is the child's birth weight, in grams. It falls with three of the
# exposures, and more steeply as their sum grows.

# %%
import numpy as np
import pandas as pd

from kdrstat import kdr

rng = np.random.default_rng(0)
names = ["Pb", "Cd", "Hg", "As", "PCB1", "PCB2", "PCB3", "PFOA", "PFOS", "PFNA"]
age, smoker = rng.normal(30, 5, 400), rng.random(400) < 0.3
sources = rng.normal(size=(400, 3)).repeat([4, 3, 3], axis=1)
shared = 0.05 * (age - 30) + 0.3 * smoker
mothers = pd.DataFrame(shared[:, None] + 0.7 * (sources + rng.normal(size=(400, 10))), None, names)


def true_loss(x):
    return 250 * np.logaddexp(0, 0.8 * x["Pb"] + 0.5 * x["PCB1"] + 0.4 * x["PFOS"])


weight = 3600 - true_loss(mothers) + 5 * (age - 30) - 150 * smoker + rng.normal(0, 300, 400)
mothers = mothers.assign(age=age, smoker=smoker, weight=weight)

fit = kdr("weight ~ . | age + smoker", mothers)
print(fit.summary(compare=False))

# %% [markdown]
# The covariates stand right of the bar, so they are adjusted for and are no part of the mixture.
#
# ## All the exposures together
#
# Each row sets all ten to one quantile, and compares that with all ten at their medians.

# %%
joint = fit.joint_effects().set_index("quantile")[["estimate", "lower", "upper"]]
losses = true_loss(mothers[names].quantile([0.5, *joint.index]))
print(joint.assign(truth=losses[0.5] - losses).round())

# %% [markdown]
# The estimates follow a straight line, since these 400 rows do not clearly show that the curve
# bends. So the loss at the highest quantile is understated, and its interval misses the truth.
# The outer quantiles are the ones to treat with most care.
#
# ## Each exposure's part
#
# The parts add up to the joint effect from the lower to the upper quartiles.

# %%
parts = fit.contributions().set_index("term")
print(parts[["estimate", "lower", "upper", "share"]].round(2))

# %% [markdown]
# Single parts are far less certain than their sum, since exposures from one source are correlated.
# Does the joint effect differ for smokers?

# %%
gap = fit.joint_effects(quantiles=[0.75], by="smoker", difference=True)
print(gap[["smoker", "versus", "estimate", "lower", "upper"]].round())

# %% [markdown]
# ## The figure and the sentence

# %%
fit.plot("joint")
loss, largest = -joint.loc[0.75], parts["share"].nlargest(3).index
print(
    f"Adjusted for age and smoking, birth weight was {loss.estimate:.0f} g lower (95% interval "
    f"{loss.upper:.0f} to {loss.lower:.0f})\nwith all ten exposures at their upper quartiles than "
    f"at their medians.\nThe largest contributions came from {largest[0]}, {largest[1]} and "
    f"{largest[2]}."
)
