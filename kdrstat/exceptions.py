"""The error and the warning that kdrstat raises."""

__all__ = ["KdrstatError", "KdrstatWarning"]


class KdrstatError(ValueError):
    """Input that kdrstat cannot work with. The message names the cause and the remedy."""


class KdrstatWarning(UserWarning):
    """A result that was computed, but needs a second look."""
