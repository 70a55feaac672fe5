"""effortgate: a reverse proxy between AI agents and model APIs. docs/architecture.md is the map."""
