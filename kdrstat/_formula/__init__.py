"""R's formulas: their grammar, terms and functions. Nothing here sees a table."""
