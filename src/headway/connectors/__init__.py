"""One connector for each platform. Each translates in, renders out, and decides nothing."""
