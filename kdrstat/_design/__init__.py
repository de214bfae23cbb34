"""Formula and table to arrays, and the same again for new rows."""
