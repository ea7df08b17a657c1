"""The only code that steps: the runner, environments and oracles."""
