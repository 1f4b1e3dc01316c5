"""From a run and some memes to their scores."""
