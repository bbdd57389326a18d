"""Changes that touch only some patients: those of one subgroup, or whose notes share a word."""
