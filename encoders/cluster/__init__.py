"""The embed job's workers on a Ray cluster."""
