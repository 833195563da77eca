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
# A framework is mocked if it is not installed. Keras always is, as importing it needs a backend.
autodoc_mock_imports = ["keras"]
for _framework in ("confluent_kafka", "dask", "pyarrow", "pyspark", "torch", "torchmetrics"):
    if find_spec(_framework) is None:
        autodoc_mock_imports.append(_framework)
