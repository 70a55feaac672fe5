"""The server. `app` takes every request, and `way` is a model request's way from reading it to recording it."""
