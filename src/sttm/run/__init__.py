"""From a model and a corpus to recorded draws."""
