"""Questions put to a store: SQL, training matrices, neighbours and groups of reposts."""

from .database import Database
from .deleting import Deletion, delete
from .matrix import Matrix, read_matrix
from .neighbours import top_k
from .sandbox import Limits, Sandbox
from .similar import similar
from .sql import sql

__all__ = [
    "Database",
    "Deletion",
    "Limits",
    "Matrix",
    "Sandbox",
    "delete",
    "read_matrix",
    "similar",
    "sql",
    "top_k",
]
