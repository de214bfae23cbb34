"""Printed reports: their sentences and tables, as text, HTML or LaTeX."""
