"""Molecules: `[CLS]`, the tokens of a SMILES string and `[SEP]`, with conditions beside them."""
