"""A table read by a formula: the model frame, its checks, and the same again for new rows."""
