"""What is made from finished run folders, for people to read."""
