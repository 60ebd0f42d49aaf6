"""Reports, gates and plans on logs."""
