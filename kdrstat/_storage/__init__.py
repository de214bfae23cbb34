"""The stored form of a fit and of the other results, and its migrations."""
