"""Many runs: learners by settings by problems by seeds."""
