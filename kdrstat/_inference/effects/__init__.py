"""Effects, means and importance, in the units of the response."""
