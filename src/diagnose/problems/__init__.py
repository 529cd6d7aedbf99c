"""The kinds of problem. Each owns all that differs between kinds of answer; `problem.py` lists the parts."""
