"""Each figure in docs/performance.md, beside its baseline in the same run."""
