# %% [markdown]
# # Three cultivars in two directions
#
# Thirteen chemical measurements describe 178 wines of three cultivars. This time we let
# cross-validation choose the number of directions.

# %%
import matplotlib.pyplot as plt
import pandas as pd
from sklearn.cross_decomposition import CCA, PLSRegression
from sklearn.decomposition import PCA
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale

from kdrstat import datasets, kdr
from kdrstat.estimators import KDR, SDR

wine = datasets.load("wine")
fit = kdr("Cultivar ~ .", data=wine)
print(fit.select_dimension())
fit.plot()

# %% [markdown]
# Two directions predict clearly better than one, a third adds little, and in their plane the
# cultivars do not overlap.
#
# ## Which measurements matter?

# %%
fit.plot("loadings")
print(fit.bootstrap())

# %% [markdown]
# The plane of the scores is far better determined than single loadings are: the measurements are
# correlated and the classes are far apart, so many combinations would do.
#
# ## Against PCA, CCA and PLS

# %%
x, labels = scale(wine.drop(columns="Cultivar")), wine["Cultivar"].to_numpy()
indicators = pd.get_dummies(labels, dtype=float).to_numpy()
methods = {
    "KDR": (KDR(2), labels),
    "PCA": (PCA(2), labels),
    "CCA": (CCA(2), indicators[:, 1:]),
    "PLS": (PLSRegression(2), indicators),
}
figure, axes = plt.subplots(2, 2, figsize=(7.5, 6), layout="constrained")
for ax, (name, (method, target)) in zip(axes.flat, methods.items(), strict=True):
    scores = scale(method.fit(x, target).transform(x))
    for level, colour, marker in zip(
        [1, 2, 3], ["#0072B2", "#D55E00", "#009E73"], "o^s", strict=True
    ):
        ax.scatter(*scores[labels == level].T, s=14, c=colour, marker=marker, label=str(level))
    ax.set(title=name, xlabel="First score", ylabel="Second score")
figure.legend(*ax.get_legend_handles_labels(), title="Cultivar", loc="outside right upper")

# %% [markdown]
# PCA ignores the cultivar, and PLS favours directions of large variance; in both, the second
# cultivar runs into the others. CCA on the class indicators is linear discriminant analysis. A
# picture of the fitted rows flatters every supervised method, so we also classify held-out wines by
# their five nearest neighbours in each plane.

# %%
methods |= {name: (SDR(2, method=name.lower()), labels) for name in ("SIR", "SAVE", "pHd")}
accuracy = {name: [] for name in methods}
for train, test in RepeatedStratifiedKFold(n_repeats=4, random_state=0).split(x, labels):
    for name, (method, target) in methods.items():
        scores = scale(method.fit(x[train], target[train]).transform(x))
        neighbours = KNeighborsClassifier().fit(scores[train], labels[train])
        accuracy[name].append(neighbours.score(scores[test], labels[test]))
print(pd.DataFrame(accuracy).mean().round(3).to_string())

# %% [markdown]
# KDR, CCA and SIR misclassify one or two wines in a hundred, and PCA and PLS about three. These
# classes differ in their means, which is just what CCA and SIR assume; KDR matches them without
# being told. SAVE and pHd look for differences in spread and curvature, and do badly.
