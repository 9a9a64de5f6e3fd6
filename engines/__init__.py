"""Backends that run the nets and the array operations between them. No video, no tracks."""
