# %% [markdown]
# # The Australian athletes, for users of R's dr
#
# dr's standard example asks how lean body mass depends on eight logged measurements of 202
# athletes. In R:
#
# ```r
# fit <- dr(LBM ~ log(SSF) + log(Wt) + log(Hg) + log(Ht) + log(WCC) + log(RCC) + log(Hc) +
#           log(Ferr), data = ais, method = "sir", nslices = 8)
# fit$evalues                # 0.939 0.222 0.091 ...
# dr.test(fit)               # statistics 269.35, 79.66, 34.82, ...
# drop1(fit, update = FALSE) # statistics 25.32, 42.32, 5.20, ...
# ```
#
# The formula carries over unchanged, and so do the numbers.

# %%
import statsmodels.formula.api as smf

from kdrstat import compare, datasets, kdr, sdr

ais = datasets.load("ais")
formula = "LBM ~ log(SSF) + log(Wt) + log(Hg) + log(Ht) + log(WCC) + log(RCC) + log(Hc) + log(Ferr)"
sir = sdr(formula, ais, d=2, method="sir", n_slices=8)
print(sir, sir.select_dimension(criterion="test"), sep="\n\n", end="\n\n")
print(sir.drop1()[["statistic", "pvalue", "pvalue_dr", "pvalue_adjusted"]].round(4).to_string())

# %% [markdown]
# SIR's tests find two directions, and only weight and the skin folds matter. Unlike dr, we sign
# each direction so that its largest standardised loading is positive.
#
# ## The same question for KDR

# %%
fit = kdr(formula, ais, d=2)
print(fit.summary(bootstrap=200))
fit.plot()

# %% [markdown]
# KDR also chooses two directions and the same two predictors. Its first direction is SIR's: weight,
# less a little for fat. Its second is almost entirely the skin folds. It carries under 1% of the
# signal, but it halves the held-out squared error, and resamples hardly move it.

# %%
print(compare(formula, ais, d=2, methods=["kdr", "sir", "save", "phd", "mave", "gkdr"]))

# %% [markdown]
# SIR's second direction typically turns much more in resamples, and its held-out score is lower.
# MAVE, a quite different method, lands within a few degrees of KDR's plane.
#
# ## Conditioning on sex
#
# `group=` keeps a factor in the regression without reducing it, as dr's partial SIR does.

# %%
print(kdr(formula, ais, group="Sex"))

# %% [markdown]
# The directions are much the same, so they are not an artefact of mixing women and men.
#
# ## Effects in kilograms
#
# The average slopes, and the average prediction against two of the variables:

# %%
print(fit.effects()[["term", "contrast", "estimate", "lower", "upper"]].round(3))
fit.plot("effects", terms=["Wt", "SSF"])

# %% [markdown]
# ## A regression on the scores
#
# The plot suggested a gentle curve in Dir1. With two scores in place of eight predictors, an
# ordinary model is easy to build.

# %%
scores = ais[["LBM"]].join(fit.scores / fit.scores.std())
for terms in ["Dir1", "Dir1 + I(Dir1**2)", "Dir1 + I(Dir1**2) + Dir2 + Dir1:Dir2"]:
    model = smf.ols(f"LBM ~ {terms}", scores).fit()
    print(f"{terms:38} R^2 = {model.rsquared:.4f}, residual SD = {model.scale**0.5:.2f} kg")
print(model.summary().tables[1])

# %% [markdown]
# A quadratic in the first score predicts lean body mass to about 1.4 kg, and the second score adds
# a little. The standard errors treat the scores as given, although they were estimated from these
# rows, so they are somewhat too small.
