"""Makes and measures the local scorer's weights. docs/scorer.md gives the method and the commands."""
