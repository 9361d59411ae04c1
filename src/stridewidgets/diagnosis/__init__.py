"""Tools that look at the user's own code and say what is wrong with its layouts."""
