"""Inference over missing values, for any distribution that can score complete rows."""
