"""The regex dialect: text to tree, and tree to RE2."""
