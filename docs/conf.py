"""Sphinx's settings. From a clone: sphinx-build -W docs build/docs"""

project = "streamauc"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
default_role = "code"
myst_heading_anchors = 3
napoleon_use_ivar = True
autodoc_member_order = "groupwise"
autodoc_typehints = "none"
autodoc_mock_imports = ["dask", "keras", "pyarrow", "pyspark", "torch", "torchmetrics"]
