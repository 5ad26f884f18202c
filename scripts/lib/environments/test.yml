# What the end-to-end tests need. Packages from PyPI are listed in test-requirements.txt.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  # Later releases do not ship the node tests' data.
  - onnx=1.22
  - numpy=2
  - ml_dtypes
  - pytest
  - pytest-xdist
  - safetensors
  - dask-core
  - distributed
