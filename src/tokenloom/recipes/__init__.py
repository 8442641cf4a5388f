"""Recipes: one YAML file from sources to a loader, in our own form or another trainer's."""
