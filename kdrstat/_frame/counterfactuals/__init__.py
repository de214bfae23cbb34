"""The fitted rows with some of their variables set anew, as effects need them."""
