include: "workflow/Snakefile"


# An included file can't set the default target.
workflow.default_target = "all"
