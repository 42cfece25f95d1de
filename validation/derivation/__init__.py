"""Check anyone's conditionals against the exact posterior, and say what is wrong."""
