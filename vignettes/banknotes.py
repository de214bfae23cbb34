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
# diagonal and wider margins. It is stable to within 13 degrees. The summary is just as clear
# that the second direction is neither stable nor needed.
#
# ## The picture

# %%
fit.plot()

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
# The first direction stays as the width changes. Once the classes are separated the contrast hardly
# depends on the second direction, so little is needed to move it. The path of the narrow fit shows
# how far it travels.

# %%
narrow = kdr("Status ~ .", data=notes, d=2, bandwidth=1)
narrow.plot("path")
print(narrow.bootstrap())

# %% [markdown]
# At this width too, resamples keep the first direction and turn the second.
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
# spread, so it finds two clusters of counterfeits, and does so stably. Neither second direction
# improves the held-out score. pHd removes the linear trend first, and with it most of what
# separates the notes.
#
# One direction is enough to classify these notes. To study the counterfeits themselves, look at
# SAVE.
