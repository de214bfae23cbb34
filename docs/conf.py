"""Sphinx's settings, for `make docs`."""

project = "kdrstat"
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*", "vignettes/*.md", "datasets/README.md"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "literal"
myst_heading_anchors = 3
autodoc_typehints = "none"
napoleon_use_ivar = True
html_theme, html_title, html_show_copyright = "furo", "kdrstat", False
