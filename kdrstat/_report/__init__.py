"""Tables and notes as text, HTML and LaTeX, and plots."""
