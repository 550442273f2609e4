"""The plots of docs/performance.md."""
