"""The fitted rows with some variables set to other values, for computing effects."""
