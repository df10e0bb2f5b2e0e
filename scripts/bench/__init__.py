"""The figures of docs/reference/performance.md."""
