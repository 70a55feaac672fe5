"""What every upstream call cost.

A call becomes a `Row`. `Ledger.append` writes it to this process's spool file before the reply ends, and `Ledger.flush`
imports spools into the database, where roll-ups keep reports quick. `Metrics` counts the same rows for Prometheus.
"""
