"""Which memes to review next, and what the reviews say of the rest."""
