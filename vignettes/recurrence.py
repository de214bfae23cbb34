# %% [markdown]
# # Recurrence of breast cancer
#
# Of 686 patients in a German trial, 299 had a recurrence or died while they were followed. The
# other times are censored. `datasets.describe("gbsg")` has the columns and the credit.

# %%
from kdrstat import datasets, independence_test, kdr

gbsg = datasets.load("gbsg")
terms = "age + meno + size + grade + log(nodes) + log1p(pgr) + log1p(er) + hormon"
fit = kdr(f"Surv(rfstime, status) ~ {terms}", gbsg, d=1)
print(fit.summary(bootstrap=50, dimension=False))
fit.plot()

# %% [markdown]
# Positive nodes raise the risk, and progesterone receptors and hormonal therapy lower it. With
# these logarithms Cox's model finds nearly the same direction, and ranks held-out patients as well.
#
# ## Survival curves
#
# The same patient with and without hormonal therapy, at one, three and five years:

# %%
patient = gbsg.iloc[[0, 0]].assign(hormon=[0, 1]).set_axis(["without", "with"])
print(fit.predict_survival(patient, [365, 1095, 1825]).round(2))

# %% [markdown]
# ## What a direction can hide
#
# Age's loading is within a standard error of 0. The independence test looks beyond a trend, and
# finds a hint of a curved effect.

# %%
print(independence_test("Surv(rfstime, status) ~ age", gbsg))
