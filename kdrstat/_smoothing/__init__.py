"""One smoother for every likelihood, and the step that it gives in the loadings."""
