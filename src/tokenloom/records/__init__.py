"""Typed records, and the dialects that become them."""
