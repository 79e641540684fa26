"""This process and its children: exits, Ctrl-C, and starting and ending programs."""
