"""Run a model on values that remember where they came from, and list its sites."""
