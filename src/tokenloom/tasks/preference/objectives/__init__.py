"""The losses on records with sides: `sides` has what `dpo` and `reward` share."""
