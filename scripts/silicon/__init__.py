"""Compares the simulator with timings of real chips, and fits a target to them."""
