"""YAML files to validated settings, with every mistake reported by file and line."""
