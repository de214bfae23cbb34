"""How many rows each step uses at most. Beyond its cap it takes a sample that keeps rare rows."""

# Fitting
# The kernel is a prior with a few parameters, and the search for directions only finds a start.
TUNING_ROWS = 2000
# The last rounds before the passes over all the rows. A faint direction needs this many to show.
REFINING_ROWS = 16_000
# A link has a few dimensions, so more rows would hardly change a prediction.
LINK_ROWS = 50_000
# gKDR tunes itself with dense n x n matrices.
GKDR_TUNING_ROWS = 500
# Averages that only put directions or rows in an order.
ORDERING_ROWS = 10_000
# The predictors' covariance, in which angles between directions are measured.
GEOMETRY_ROWS = 100_000

# Held-out rows
# Five refits for each d and method must keep a summary within seconds.
CROSS_FIT_ROWS = 2000
# Where the user asks for held-out figures, or the smaller sample cannot settle d.
LARGE_CROSS_FIT_ROWS = 10_000
# A table of counts is expanded to one row for each copy, so that folds can part them.
EXPANDED_ROWS = 100_000
# The concordance compares every two rows.
CONCORDANCE_ROWS = 4000
# The width of the law of errors is judged on each of these against all the others.
ERROR_LAW_ROWS = 600

# Tests and standard errors
# Tests and variances that hold a row by column matrix of products.
TEST_ROWS = 20_000
# Up to this many, each term is tested under a fit of its own. Beyond, Wald's test agrees with that.
REFITTED_ROWS = 2000
# The effects of a summary, which only shows the largest.
SUMMARY_EFFECT_ROWS = 10_000
# The conditional test searches for its regression's terms on these, and then fits all the rows.
TERM_SEARCH_ROWS = 10_000
# Each permutation costs a pass over the rows, and with more the large-sample law holds.
PERMUTED_ROWS = 5000
# Gram matrices are exact up to the first. Up to the second, their factors see every row.
EXACT_ROWS, WHOLE_FACTOR_ROWS = 1000, 20_000

# Dask tables
# The rows that are tuned on, and that a fit goes on holding.
SAMPLE_ROWS = 20_000
# For a column's knots and summaries. A median is then right to 0.002 standard deviations.
MINIATURE_ROWS = 500_000

# More points would only hide each other.
PLOTTED_ROWS = 5000
