"""Repairs and keep-or-drop rules."""
