"""The public functions, one to a file, and the code that they share."""
