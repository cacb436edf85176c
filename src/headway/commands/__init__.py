"""One function for each command. Chat, the plugin, the shell and the page only parse and render."""
