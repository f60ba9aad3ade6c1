"""Prices, caps, the team's budget and limits on calls at once."""
