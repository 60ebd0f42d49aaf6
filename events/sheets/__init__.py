"""Tables of decisions and labels, and the worksheets that people fill in."""
