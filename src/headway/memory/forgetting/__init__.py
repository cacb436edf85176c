"""Forgetting: finding each copy of some text that Headway keeps, and erasing it."""
