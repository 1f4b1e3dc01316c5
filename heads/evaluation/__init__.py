"""Judging saved runs on labelled memes, and the report of it."""
