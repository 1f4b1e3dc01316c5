"""The embed job: from a request, through its workers, to a commit."""
