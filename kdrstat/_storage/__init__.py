"""The stored form of a fit, and its migrations."""
