from .job import IngestResult, ingest

__all__ = ["IngestResult", "ingest"]
