channels:
  - conda-forge
dependencies:
  - python=3.11
  - clang-tools=22.1
  - clang-format=22.1
  # Holds the compiler's own headers, which clang-tidy needs.
  - clang-22
  - ruff=0.16
  - mypy=2.3
