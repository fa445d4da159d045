"""Costs between labels, and the losses under them, which several layers share."""
