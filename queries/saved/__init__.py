"""Queries that run by name: the `.sql` files of this folder, and users' own."""

from .files import SavedQuery, find_query, saved_queries
from .parameters import Parameter

__all__ = ["Parameter", "SavedQuery", "find_query", "saved_queries"]
