# %% [markdown]
# # Progression or death
#
# Patients with monoclonal gammopathy may progress to a malignancy, but most die first of something
# else. `datasets.describe("mgus2")` has the columns and the credit. The first level of `cause` is
# censoring.

# %%
from kdrstat import datasets, kdr

mgus = datasets.load("mgus2").dropna()
fit = kdr("Surv(months, cause) ~ age + sex + hgb + log(creat) + mspike", mgus, d=3)
print(fit)
fit.plot()

# %% [markdown]
# The first direction is mostly age, and separates the deaths. The second is mostly the size of
# the spike, and separates the progressions. The third is led by haemoglobin. Here is the spike's
# effect on the chance of each event within ten years:

# %%
print(fit.effects("mspike", time=120)[["outcome", "estimate", "lower", "upper"]].round(3))

# %% [markdown]
# Censoring the deaths answers another question, and would double the risk at twenty years:

# %%
censored = kdr("Surv(months, cause == 'progression') ~ age + sex + mspike", mgus, d=1)
print("incidence:", fit.predict_incidence(mgus, 240, "progression").mean().round(3).item())
print("deaths censored:", (1 - censored.predict_survival(mgus, 240)).mean().round(3).item())
