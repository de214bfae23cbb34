"""The classical methods of sufficient dimension reduction."""
