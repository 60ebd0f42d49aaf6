"""Counts over event time, which add up across partitions and are corrected by subtraction."""
