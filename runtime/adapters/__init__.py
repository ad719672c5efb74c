"""One module for each agent framework. Each needs its extra, and holds no policy logic."""
