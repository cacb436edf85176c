"""The history, checked against the repository: what became of an exchange's code, and why a line is there.

Both are worked out when asked, from the fingerprints of lines. So they need no git hook or trailer, and they
hold through squashes, rebases, formatters and renames.
"""
