"""Training IRNet's own layers. Nothing in inference imports this."""
