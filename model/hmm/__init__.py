"""Forward, backward and Viterbi, on any table of log likelihoods. None of it knows of topics."""
