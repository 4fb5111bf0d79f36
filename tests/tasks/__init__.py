"""The steps of `tests/run.py`. They use only the standard library."""
