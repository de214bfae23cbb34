"""The plots of fits and results, drawn with matplotlib."""
