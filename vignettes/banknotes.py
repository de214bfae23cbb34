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
# diagonal and wider margins. It is stable to within a few degrees. The summary is just as clear
# that the second direction is neither stable nor needed.
#
# ## The picture

# %%
fit.plot()
print(notes[fit.predict(notes) != notes["Status"]])

# %% [markdown]
# Dir1 separates the notes. The closest call is the 70th, which is listed as genuine and lies at the
# edge of the counterfeits.
#
# ## The kernel's width
#
# The default fit tunes a width for each direction, and uses the logistic likelihood. The published
# analysis minimised the contrast at one fixed width, and so can we.

# %%
fit.plot("widths", bandwidths=[1, 2, 4, 8])

# %% [markdown]
# At a width of 1 the counterfeits fall into two clusters, and the stray genuine note lies near the
# smaller one. The split comes and goes as the width changes, while the first direction stays. Once
# the classes are separated the contrast hardly depends on the second direction, so little is needed
# to move it. The path of the narrow fit shows how far it travels after the annealing has ended.

# %%
narrow = kdr("Status ~ .", data=notes, d=2, bandwidth=1)
narrow.plot("path")
print(narrow.bootstrap())

# %% [markdown]
# At this width most resamples keep the plane with the two clusters. They are a real feature of the
# counterfeits' measurements, though not one that is needed to recognise a counterfeit.
#
# ## Stability and the number of directions
#
# Back at the default fit, the angles of the plane spread over the whole range, and the held-out
# loss is flat after one direction.

# %%
fit.bootstrap().plot()
fit.select_dimension().plot()

# %% [markdown]
# ## The classical methods

# %%
comparison = fit.compare()
print(comparison)
comparison.plot()

# %% [markdown]
# SIR has only one direction for two classes, and it is KDR's first. SAVE looks for differences in
# spread, so it finds the two clusters, and does so stably. Neither second direction improves the
# held-out score. pHd removes the linear trend first, and with it most of what separates the notes.
#
# One direction is enough to classify these notes. To study the counterfeits themselves, look at
# SAVE or a narrow kernel.
