"""What the Snakefile and its jobs need: the plan, its checks, and the work of each rule."""
