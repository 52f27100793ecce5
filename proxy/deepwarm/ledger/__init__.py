"""What requests cost, and why.

An *entry* records one request: its usage and cost, what the proxy did, and any *fault*.
A *break* is a miss that a changed prompt caused. It is either *expected* or *waste*.
*Churn* counts the changes to sent prompts by their *class*, such as "tool-schema".
*Totals* add entries up, and the *accounts* are all such sums: by model, by session and by cause.
A *view* says which entries a report covers, and a *selection* is those entries with their accounts.

`sessions/` finds the *session* of a request. `/stats` and the state file call a session a
conversation, and so do the fields here that they show. `savings/` estimates what the proxy saved,
`parts/` divides the cost, and `levers/` ranks what would have lowered it. `estimators.py` holds
what those two remember between requests. `reports/` shows all of this to people and programs.
"""
