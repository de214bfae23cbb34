"""The one regression and the one covariance behind standard errors, intervals and tests."""
