"""The functions of `plait.ad`, when compiled code calls them. Each takes the interpreter first."""
