"""Tables of taste."""
