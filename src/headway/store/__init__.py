"""What the gateway remembers, in SQLite or PostgreSQL. Each query is a function of one connection."""
