# What the tests of nodediff.torch need. PyPI's PyTorch would bring gigabytes of CUDA with it.
channels:
  - conda-forge
dependencies:
  - python=3.13
  - pip
  - pytorch-cpu=2.14
  - numpy=2
