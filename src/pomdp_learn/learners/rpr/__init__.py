"""Regionalized policy representations, learned offline (RPR) or online (Dual-RPR)."""
