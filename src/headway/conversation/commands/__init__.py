"""The commands. `table.py` lists them; every platform and the docs follow from that list."""
