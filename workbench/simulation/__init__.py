"""Synthetic logs whose causes are known."""
