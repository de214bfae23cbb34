"""A table read by a formula: the model frame, its checks, and the coding of new rows."""
