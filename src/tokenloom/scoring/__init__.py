"""A model over a store: losses, predictions and metrics, token by token."""
