"""What a host calls to enforce a policy."""
