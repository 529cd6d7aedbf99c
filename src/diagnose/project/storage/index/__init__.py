"""What is in a project's archive on this machine. It is never shared."""
