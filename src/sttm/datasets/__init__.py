"""Corpora to try: simulated chats, and a real one to download."""
