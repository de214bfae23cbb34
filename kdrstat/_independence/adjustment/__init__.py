"""The regression on z behind the conditional test: least squares on terms chosen stepwise."""
