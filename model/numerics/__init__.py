"""Fast and accurate arithmetic for compiled loops. None of it knows of states or words."""
