"""The web page: an overview of every conversation, and one more place to chat."""
