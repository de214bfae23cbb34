"""Which terms matter: tests of terms, loadings and curves."""
