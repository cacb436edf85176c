"""From a reply to the text of chat messages: laid out once, then escaped and split for each platform."""
