"""What a Python agent holds: a guard, its sessions and streams, and the decisions and events that they give."""
