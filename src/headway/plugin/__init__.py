"""Protection for plain Claude Code, with no gateway: hooks, a status line and slash commands."""
