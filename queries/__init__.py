"""Questions put to a store: SQL, training matrices, neighbours and groups of reposts."""

from .auditing.audit import Audit, Finding, audit
from .database import Database
from .deleting import Deletion, delete
from .matrix import Matrix, read_matrix
from .neighbours import top_k
from .output import write_table
from .sandbox import Limits, Sandbox
from .saved import saved_queries
from .similar import similar
from .sql import sql, sql_batches

__all__ = [
    "Audit",
    "Database",
    "Deletion",
    "Finding",
    "Limits",
    "Matrix",
    "Sandbox",
    "audit",
    "delete",
    "read_matrix",
    "saved_queries",
    "similar",
    "sql",
    "sql_batches",
    "top_k",
    "write_table",
]
