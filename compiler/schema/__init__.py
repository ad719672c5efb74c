"""From nodes to rules. One table of fields drives the reader, the JSON Schema and the manual."""
