"""Where results go: JSON lines, overlay video and overlay photos."""
