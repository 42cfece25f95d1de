"""An exact test of running code: enumerate its random choices, and judge the chain they make."""
