"""Safe dealings with the machine: files, Ctrl-C and memory."""
