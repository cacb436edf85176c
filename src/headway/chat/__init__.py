"""The `!` commands. `table.py` lists them, and `dispatch.py` finds the handler of each."""
