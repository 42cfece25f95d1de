"""What integrating a parameter out leaves behind, for each kind of prior."""
