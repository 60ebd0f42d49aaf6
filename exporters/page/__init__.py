"""The live page of the read port."""
