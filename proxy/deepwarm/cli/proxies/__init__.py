"""What several commands need in order to start a proxy, or to ask one that is running.

To start one, `assembly.py` gives it its state file and its recorder. `for_an_agent.py` serves it to
one agent, for `run`, `task` and `review`. `dashboard_link.py` leaves its *token* in a private file.
To ask one, `fetch.py` sends that token, and `figures.py` chooses between the answer and the file.
"""
