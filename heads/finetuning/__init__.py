"""From labelled memes to a saved network."""
