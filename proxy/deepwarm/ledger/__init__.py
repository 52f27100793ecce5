"""What requests cost, and why.

An *entry* records one request. A *tariff* prices its usage. A *change* is a difference between a
prompt as sent and the one it continues; *churn* counts changes by class. A *break* is the miss that
a change caused: *expected*, or *waste*.
"""
