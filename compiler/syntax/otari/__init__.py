"""The `.otari` language, read into the nodes that the same policy has in JSON or YAML."""
