"""What the ways in and the ways out share: limits on requests, codecs, connections and tokens."""
