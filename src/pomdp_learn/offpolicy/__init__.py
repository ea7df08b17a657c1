"""Off-policy evaluation: what a log shows of any policy. Nothing here knows a learner."""
