"""From bytes or a mapping to a tree of nodes that know their places. Nothing here knows what a policy means."""
