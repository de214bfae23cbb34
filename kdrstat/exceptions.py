"""The error and the warning that kdrstat raises."""

__all__ = ["KdrstatError", "KdrstatWarning"]


class KdrstatError(ValueError):
    """Input that kdrstat cannot work with. The message names the cause and the remedy.

    Examples
    --------
    >>> from kdrstat import datasets, kdr
    >>> try:
    ...     kdr("LBM ~ wt", datasets.load("ais"))
    ... except KdrstatError as error:
    ...     print(error)
    The data has no column 'wt'. Did you mean 'Wt'?
    """


class KdrstatWarning(UserWarning):
    """A result that was computed, but needs a second look.

    Examples
    --------
    >>> import warnings
    >>> from kdrstat import datasets, kdr
    >>> with warnings.catch_warnings(action="ignore", category=KdrstatWarning):
    ...     fit = kdr("LBM ~ Wt + I(2 * Wt)", datasets.load("ais"), d=1)
    """
