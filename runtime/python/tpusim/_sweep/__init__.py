"""The driver of `tpusim sweep`."""
