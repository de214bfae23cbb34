"""A formula's left side, as one of the kinds of response."""
