"""Arguments and rendering for the `otari` program."""
