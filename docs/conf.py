"""Sphinx's settings. From a clone: sphinx-build -W docs build/docs"""

from importlib.util import find_spec

project = "streamauc"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
default_role = "code"
myst_heading_anchors = 3
napoleon_use_ivar = True
autodoc_member_order = "groupwise"
autodoc_typehints = "none"
# Keras is left out even if it is there, as importing it needs a backend.
_frameworks = ("confluent_kafka", "dask", "pyarrow", "pyspark", "torch", "torchmetrics")
autodoc_mock_imports = ["keras", *(name for name in _frameworks if find_spec(name) is None)]
