"""Which way of asking a judge works: several formulations of one question, on one labelled set."""
