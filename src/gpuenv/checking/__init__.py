"""Judging what somebody has: an adapter makes an Inventory, and `identify` finds its builds."""
