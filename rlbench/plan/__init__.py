"""Decides, by content, which results still hold and which folders the missing ones go to."""
