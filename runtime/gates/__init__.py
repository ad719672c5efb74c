"""Evidence for gates from Git and from transcripts, and the models and scripts that gates delegate to."""
