# %% [markdown]
# # Swiss bank notes
#
# Flury and Riedwyl measured six lengths on 100 genuine and 100 counterfeit notes. Which
# combinations of them carry everything about a note's status, and how many are needed? We ask for
# two, as the published analysis did.

# %%
from kdrstat import datasets, kdr

notes = datasets.load("banknote")
fit = kdr("Status ~ .", data=notes, d=2)
print(fit.summary())

# %% [markdown]
# The first direction sets the diagonal against the two margins: a counterfeit has a shorter
# diagonal and wider margins. The summary is just as clear that the second direction is neither
# stable nor needed.

# %%
fit.plot()

# %% [markdown]
# Dir1 separates the notes. The closest call is the 70th, which is listed as genuine and lies at the
# edge of the counterfeits.
#
# ## Two kinds of counterfeit
#
# The published analysis minimised KDR's contrast at fixed kernel widths, and showed the projection
# at each. So can we. Widths are in standard deviations of the predictors.

# %%
fit.plot("widths", bandwidths=[0.25, 0.5, 4])

# %% [markdown]
# At the widths 0.25 and 0.5 the counterfeits fall into two clusters. The small one is easy to list,
# by cutting the second score at its widest gap:

# %%
narrow = kdr("Status ~ .", data=notes, d=2, bandwidth=0.5)
scores = narrow.scores.loc[notes["Status"] == "counterfeit", "Dir2"].sort_values()
is_low = scores < scores[scores.diff().idxmax()]
clusters = notes.loc[scores.index].groupby(is_low.map({True: "low", False: "high"}))
print(clusters.mean(numeric_only=True).assign(notes=clusters.size()).round(1))

# %% [markdown]
# Fifteen counterfeits have a much narrower bottom margin and a shorter diagonal than the other 85.
#
# **Why the tuned fit does not show them.** The tuning chooses the kernel that predicts the status
# best. One straight direction already does that almost perfectly, and both clusters are
# counterfeit, so telling them apart gains nothing. The tuned kernel is therefore wide, and the data
# do not determine its second direction. A narrow kernel judges each note by its nearest neighbours
# alone. It prefers a plane in which every note lies in a tight group of its own class, and so it
# gives the fifteen a place of their own.
#
# The clusters are a fact about the counterfeits, and not about how to detect them. To explore such
# structure within a class, look across several widths.
#
# ## The classical methods

# %%
fit.compare().plot()

# %% [markdown]
# SIR has only one direction for two classes, and it is KDR's first. SAVE looks for differences in
# spread, so it finds the two clusters too. pHd removes the linear trend first, and with it most of
# what separates the notes.
