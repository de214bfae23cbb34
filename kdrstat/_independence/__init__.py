"""Tests of independence: marginal, mutual and conditional, and for censored times."""
