"""Which memes are reposts of one another, and which share a template or a caption."""
