channels:
  - conda-forge
dependencies:
  - openssh
  # Gives the server a user of its own, whoever runs the tests.
  - nss_wrapper
