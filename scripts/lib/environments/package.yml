channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - scikit-build-core>=0.11
  - wheel>=0.40
