"""Batches of molecules, with their fragments and properties as conditions."""
