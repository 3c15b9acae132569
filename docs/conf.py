"""Settings for Sphinx: `make docs` builds the manual."""

project = "graphmodels-eda"
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
html_theme = "furo"
html_title = project
myst_heading_anchors = 3
default_role = "code"
highlight_language = "text"
add_module_names = False

# The docstrings give the types. tests/test_docstrings.py validates them and runs their examples.
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_default_options = {"members": True}
# An override without a docstring is documented once, in its base class.
autodoc_inherit_docstrings = False
# autodoc lists the members, so numpydoc's own table of them would be a duplicate.
numpydoc_show_class_members = False
