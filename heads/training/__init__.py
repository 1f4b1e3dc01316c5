"""From labelled memes to a saved run."""
