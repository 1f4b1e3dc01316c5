"""A run as it is kept: its record, its model, and the code that it may load."""
