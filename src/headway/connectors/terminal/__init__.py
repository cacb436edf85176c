"""The terminal, for `headway chat`."""
