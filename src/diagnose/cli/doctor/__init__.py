"""The command that checks a machine, and its checks."""
