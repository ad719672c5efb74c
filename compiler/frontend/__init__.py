"""From bytes or a mapping to one file's rules: a syntax yields positioned nodes, and the field tables read those."""
