"""A tagger in the explorer: its errors, suspect labels and hidden states."""
