"""The adapters of the executors that have a name. The program carries a copy of this package's adapter side."""
