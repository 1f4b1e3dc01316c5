"""Labels that people give one meme at a time."""
