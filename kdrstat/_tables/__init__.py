"""The DataFrames of predictions and effects that a fit returns."""
