"""The arrays that a method is given: observations, responses and terms."""
