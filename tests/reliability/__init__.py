"""Trials of the `callward` command under faults and at its limits, on Linux."""
